package valkey

import (
	"encoding/base64"
	"strings"

	"mcplimit/store"
)

// prefix holds the format's version. docs/design.md describes the format.
const prefix = "mcplimit:1"

// The endings of the keys that go with a counter's own.
const (
	leasesEnding  = "/leases"
	promptsEnding = "/prompts"
)

// keyName returns the key for an id within a scope, or within a part of that.
// The policy, which begins the scope, is the hash tag, with the shard if there is one.
func keyName(shard store.Digest, scope, part string, id store.Digest) string {
	var room [160]byte
	policy, rule, _ := strings.Cut(scope, "/")
	// The @ keeps the tag from being empty, whatever the name of the policy's file.
	name := append(append(room[:0], prefix+":{@"...), policy...)
	if shard != (store.Digest{}) {
		name = base64.RawURLEncoding.AppendEncode(append(name, '/'), shard[:6])
	}
	name = append(append(append(name, '}'), rule...), part...)
	return string(base64.RawURLEncoding.AppendEncode(append(name, ':'), id[:]))
}

// noteName returns the key of a call's note. It has no hash tag, so notes spread over a Cluster.
func noteName(call store.Digest) string {
	return prefix + ":call:" + base64.RawURLEncoding.EncodeToString(call[:])
}
