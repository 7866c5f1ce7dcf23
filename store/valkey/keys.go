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
	callersEnding = "/callers"
	idsEnding     = "/ids"
	grantedEnding = "/granted"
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
	name = append(name, '}')
	name = append(name, rule...)
	name = append(name, part...)
	return string(base64.RawURLEncoding.AppendEncode(append(name, ':'), id[:]))
}

// hashTag returns the part of a key by which a sharded server places it.
func hashTag(key string) string {
	_, rest, _ := strings.Cut(key, "{")
	tag, _, closed := strings.Cut(rest, "}")
	if !closed || tag == "" {
		return key
	}
	return tag
}

// marksName returns the key of this replica's marks that has the same hash tag as another key.
func (s *Store) marksName(beside string) string {
	return prefix + ":{" + hashTag(beside) + "}(marks):" + base64.RawURLEncoding.EncodeToString([]byte(s.replica))
}

// noteName returns the key of a call's note. It has no hash tag, so notes spread over a Cluster.
func noteName(call store.Digest) string {
	return prefix + ":call:" + base64.RawURLEncoding.EncodeToString(call[:])
}
