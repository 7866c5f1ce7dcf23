package identity

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mcplimit/policy/conf"
)

// This file reads a claim whose path holds the values of other identities, as in limits.{tool}.

// KeyedProxy is a Proxy that keeps the structure of claims. Any other is asked for a dotted name.
type KeyedProxy interface {
	Proxy
	// ClaimAt returns the claim at a path. Each key is taken as it is, dots included.
	ClaimAt(path []string) []string
}

var placeholder = regexp.MustCompile(`\{[^{}]+\}`)

// maxClaimPaths bounds the claims that one source reads, since callers can choose how many values an identity has.
const maxClaimPaths = 64

// claimPath is the name of a claim with placeholders.
type claimPath struct {
	at conf.Node
	// readings are the ways to divide the name into keys, in the order in which they are tried.
	readings [][]string
	// names are the placeholders, with their braces, and refs the identities that they stand for.
	names []string
	refs  []Ref
}

// readClaimPath returns nil for a name without placeholders.
func readClaimPath(at conf.Node, name string) *claimPath {
	first := placeholder.FindStringIndex(name)
	if first == nil {
		return nil
	}
	p := &claimPath{at: at, readings: [][]string{{name}}}
	p.names = slices.Compact(slices.Sorted(slices.Values(placeholder.FindAllString(name, -1))))
	// What comes before the placeholder may be one claim with dots in its name, as a URL has.
	if dot := strings.LastIndex(name[:first[0]], "."); dot >= 0 {
		p.readings = append(p.readings, append([]string{name[:dot]}, strings.Split(name[dot+1:], ".")...))
	}
	p.readings = slices.CompactFunc(append(p.readings, strings.Split(name, ".")), slices.Equal)
	return p
}

// linkClaimPath finds the identities that a path holds. within are those that are being defined.
func (t *Table) linkClaimPath(p *claimPath, within []Ref, linked []bool) {
	for _, name := range p.names {
		ref := t.lookupName(strings.Trim(name, "{}"), p.at)
		if slices.Contains(within, ref) {
			p.at.Errorf("%s depends on this claim itself; put another identity in the path", name)
			ref = None
		}
		if ref != None {
			t.link(ref, within, linked)
		}
		p.refs = append(p.refs, ref)
	}
}

// read returns the claims for every combination of the identities' values.
func (p *claimPath) read(c *Caller) (values []string, _ error) {
	// Each combination is a list of placeholders, each followed by its value.
	combinations := [][]string{nil}
	for i, ref := range p.refs {
		k := c.resolve(ref)
		if k.err != nil {
			return nil, k.err
		}
		if len(combinations)*len(k.values) > maxClaimPaths {
			return nil, fmt.Errorf("it has more than %d values for %s", maxClaimPaths, p.names[i])
		}
		var longer [][]string
		for _, pairs := range combinations {
			for _, value := range k.values {
				longer = append(longer, append(slices.Clip(pairs), p.names[i], value))
			}
		}
		combinations = longer
	}
	for _, pairs := range combinations {
		values = append(values, p.readOne(c.Proxy, pairs)...)
	}
	return values, nil
}

func (p *claimPath) readOne(proxy Proxy, pairs []string) []string {
	for _, reading := range p.readings {
		path := make([]string, len(reading))
		for i, key := range reading {
			path[i] = fillKey(key, pairs)
		}
		if values := claimAt(proxy, path); len(values) > 0 {
			return values
		}
	}
	return nil
}

// fillKey replaces the placeholders in a key. What a value brings is not searched for further ones.
func fillKey(key string, pairs []string) string {
	for i := 0; i < len(pairs); i += 2 {
		if before, after, found := strings.Cut(key, pairs[i]); found {
			return fillKey(before, pairs) + pairs[i+1] + fillKey(after, pairs)
		}
	}
	return key
}

func claimAt(proxy Proxy, path []string) []string {
	if keyed, ok := proxy.(KeyedProxy); ok {
		return keyed.ClaimAt(path)
	}
	return proxy.Claim(strings.Join(path, "."))
}

// readsClaim reports whether the source can read the claim of this dotted name.
func (s *source) readsClaim(name string) bool {
	if s.claimPath == nil {
		return s.kind == "claim" && s.name == name
	}
	fixed := placeholder.Split(s.name, -1)
	for i, part := range fixed {
		fixed[i] = regexp.QuoteMeta(part)
	}
	return regexp.MustCompile("^" + strings.Join(fixed, ".+") + "$").MatchString(name)
}
