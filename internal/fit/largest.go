package fit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Share is how much of a result the values at one path take.
type Share struct {
	// Path is as a policy writes it: "." for text that is no JSON.
	Path  string
	Bytes int
}

// MediaPath stands for images, audio and blobs, which no path reaches.
const MediaPath = "(media)"

// Shares are the largest paths of a result, largest first.
type Shares []Share

func (s Shares) String() string {
	words := make([]string, len(s))
	for i, share := range s {
		words[i] = fmt.Sprintf("%s (%d bytes)", share.Path, share.Bytes)
	}
	return strings.Join(words, ", ")
}

// These bound the work of Largest, and what it returns.
const (
	mostShares   = 3
	mostBranches = 64 // of one path. The members of an object past that count towards the object.
	deepestShare = 8
)

// Largest returns the paths that take most of a result, so that an operator can see what to drop.
// The message may be only the beginning of one. The shares do not refer to it.
func Largest(message string, at rawjson.Path) Shares {
	layout := mcp.ReadLayout(message, at)
	var root branch
	count := func(doc string) {
		s := rawjson.Scan(doc)
		root.count(&s, 0)
	}
	count(layout.Structured())
	for quoted := range layout.Texts {
		// Beside structuredContent, a text that holds JSON is most likely a copy of it.
		if layout.Structured() == "" || !holdsJSON(quoted) {
			count(quoted)
		}
	}
	shares := root.shares(nil, Shares{{MediaPath, layout.Written().Media}})
	shares = slices.DeleteFunc(shares, func(s Share) bool { return s.Bytes == 0 })
	slices.SortFunc(shares, func(a, b Share) int { return cmp.Or(b.Bytes-a.Bytes, cmp.Compare(a.Path, b.Path)) })
	return slices.Clone(shares[:min(len(shares), mostShares)])
}

func holdsJSON(quoted string) bool {
	return rawjson.MayHold(quoted, '{') || rawjson.MayHold(quoted, '[')
}

// branch counts the bytes at one path, without those of the paths below it.
type branch struct {
	bytes int
	below map[string]*branch
}

func (b *branch) step(name string) *branch {
	if b.below[name] == nil && len(b.below) < mostBranches {
		if b.below == nil {
			b.below = map[string]*branch{}
		}
		b.below[name] = &branch{}
	}
	return b.below[name]
}

// count passes a value.
func (b *branch) count(s *rawjson.Scanner, depth int) {
	switch {
	case depth < deepestShare && s.Opens('{'):
		for name, key := range s.Members {
			member := b.step(name)
			if member == nil {
				b.bytes += len(key.Raw) + len(s.Skip().Raw)
				continue
			}
			member.bytes += len(key.Raw)
			member.count(s, depth+1)
		}
	case depth < deepestShare && s.Opens('['):
		for range s.Elements {
			element := b.step(rawjson.Each)
			if element == nil || !s.Opens('{') { // A step can shorten the array, but not reach into such elements.
				b.bytes += len(s.Skip().Raw) + len(",")
				continue
			}
			element.count(s, depth+1)
		}
	default:
		b.countLeaf(s.Skip().Raw, depth)
	}
}

// countLeaf counts a value as a whole, or as the JSON that a long string begins with.
func (b *branch) countLeaf(raw string, depth int) {
	if len(raw) <= SmallValue || depth >= deepestShare || !holdsJSON(raw) {
		b.bytes += len(raw)
		return
	}
	text := rawjson.Unquote(raw)
	if strings.HasSuffix(raw, `"`) && !strings.HasSuffix(raw, `\"`) && rawjson.Check(text, mcp.ReplyDepth) != nil {
		b.bytes += len(raw)
		return
	}
	s := rawjson.Scan(text)
	b.count(&s, depth+1)
}

func (b *branch) shares(path rawjson.Path, all Shares) Shares {
	all = append(all, Share{strings.Clone(rawjson.Clip(cmp.Or(path.Written(), "."))), b.bytes})
	for name, below := range b.below {
		all = below.shares(path.Join(name), all)
	}
	return all
}
