package e2e

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"sync"
)

const (
	issuer = "https://auth.example.com"
	// resource is the audience of the tokens.
	resource = "https://mcp.example.com/mcp"
)

var signingKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

var b64 = base64.RawURLEncoding.EncodeToString

func keySet() string {
	return `{"keys":[{"kty":"RSA","alg":"RS256","e":"AQAB","n":"` + b64(signingKey().N.Bytes()) + `"}]}`
}

// bearer returns an Authorization header with a signed token. claims are JSON members.
func bearer(claims string) string { return bearerFor(resource, claims) }

// bearerFor is bearer with another audience.
func bearerFor(audience, claims string) string {
	signed := b64([]byte(`{"alg":"RS256","typ":"JWT"}`)) + "." + b64([]byte(`{"iss":"`+issuer+`","aud":"`+audience+`",`+claims+`}`))
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, signingKey(), crypto.SHA256, digest[:])
	if err != nil {
		panic(err)
	}
	return "Authorization: Bearer " + signed + "." + b64(signature)
}
