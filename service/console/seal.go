package console

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"sync"
)

// sealer lets a link name a caller by a secret, such as an API key, without holding it. The store knows a caller only
// by their values, so a digest would not do. The keys never leave this process. The zero value is ready.
type sealer struct {
	once     sync.Once
	cipher   cipher.AEAD
	nonceKey [32]byte
}

var errSealed = errors.New("this link holds a secret that only the process that made it can read; find the caller again")

func (s *sealer) init() {
	var key [32]byte
	_, _ = rand.Read(key[:]) // None of these can fail.
	_, _ = rand.Read(s.nonceKey[:])
	block, _ := aes.NewCipher(key[:])
	s.cipher, _ = cipher.NewGCM(block)
}

// seal gives one secret one text, so that a link stays the same when its page is updated.
func (s *sealer) seal(secret string) string {
	s.once.Do(s.init)
	mac := hmac.New(sha256.New, s.nonceKey[:])
	mac.Write([]byte(secret))
	nonce := mac.Sum(nil)[:s.cipher.NonceSize()]
	return base64.RawURLEncoding.EncodeToString(s.cipher.Seal(nonce, nonce, []byte(secret), nil))
}

func (s *sealer) open(text string) (string, error) {
	s.once.Do(s.init)
	sealed, err := base64.RawURLEncoding.DecodeString(text)
	size := s.cipher.NonceSize()
	if err != nil || len(sealed) < size {
		return "", errSealed
	}
	secret, err := s.cipher.Open(nil, sealed[:size], sealed[size:], nil)
	if err != nil {
		return "", errSealed
	}
	return string(secret), nil
}
