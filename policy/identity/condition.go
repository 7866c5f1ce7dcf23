package identity

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
)

// Truth is the answer to a question that may depend on what is not known yet.
// The lesser of two is their "and".
type Truth int8

// The answers.
const (
	No Truth = iota
	Maybe
	Yes
)

// Not negates what is certain.
func (t Truth) Not() Truth { return Yes - t }

// If turns a fact into a Truth.
func If(fact bool) Truth {
	if fact {
		return Yes
	}
	return No
}

// Clause asks that an identity has one of some values, compared as written, or that the address is in one of some networks.
type Clause struct {
	Ref    Ref
	Values []string
	// Among, if not nil, stands in place of Values: all of the identity's values must be among those of this one.
	Among *Ref

	networks []netip.Prefix
	// numbers are the values that are numbers, spelt as those from arguments and bodies are.
	numbers []string
}

// Holds reports whether the caller has one of the values.
func (clause Clause) Holds(c *Caller) bool {
	if clause.Among != nil {
		return clause.holdsAmong(c)
	}
	return slices.ContainsFunc(c.Values(clause.Ref), clause.takes)
}

// Refs returns the identities that the clause reads.
func (clause Clause) Refs() []Ref {
	if clause.Among != nil {
		return []Ref{clause.Ref, *clause.Among}
	}
	return []Ref{clause.Ref}
}

// IsList reports whether the clause takes some values just as they are written, and no others.
func (clause Clause) IsList() bool {
	return len(clause.Values) > 0 && clause.networks == nil && clause.numbers == nil
}

// implies reports whether everybody who meets the clause meets wide too.
func (clause Clause) implies(wide Clause) bool {
	if clause.Among != nil || wide.Among != nil {
		return slices.Equal(clause.Refs(), wide.Refs())
	}
	return clause.Ref == wide.Ref && !slices.ContainsFunc(clause.Values, func(v string) bool { return !wide.takes(v) })
}

func (clause Clause) takes(value string) bool {
	listed := slices.Contains(clause.Values, value) || slices.Contains(clause.numbers, value)
	if listed || clause.networks == nil {
		return listed
	}
	own, err := parseNetwork(value)
	holdsOwn := func(n netip.Prefix) bool { return n.Bits() <= own.Bits() && n.Contains(own.Addr()) }
	return err == nil && slices.ContainsFunc(clause.networks, holdsOwn)
}

// parseNetwork takes a single address too.
func parseNetwork(text string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(text); err == nil {
		return ip.Unmap().Prefix(ip.Unmap().BitLen())
	}
	return netip.ParsePrefix(text)
}

func (clause *Clause) addNetwork(value conf.Node) {
	switch n, err := parseNetwork(value.Text()); {
	case err != nil:
		value.Warnf("no caller has this address; write one such as 192.0.2.7, or a network such as 10.0.0.0/8")
	case n.Addr().Is6() && n.Bits() > ipv6Bits:
		value.Warnf("an IPv6 caller is known only by their /64, so this matches nobody; write %s", network(n.Addr().String()))
	default:
		clause.networks = append(clause.networks, n)
	}
}

// Condition holds when all its clauses do. The empty one always holds.
type Condition []Clause

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)

// Condition reads a map such as {plan: [free, trial], app: {in: apps}}.
func (t *Table) Condition(n conf.Node) (condition Condition) {
	for _, e := range n.Entries() {
		clause := Clause{Ref: t.Lookup(e.Key)}
		if e.Value.IsMap() {
			condition = append(condition, t.readAmong(clause.Ref, e.Value))
			continue
		}
		for _, value := range e.Value.List() {
			text := value.Text()
			if clause.Ref != None && t.isAddress(clause.Ref) {
				clause.addNetwork(value)
			} else if strings.Contains(text, "*") || strings.Contains(text, ", ") {
				value.Warnf("%q is one value and compares as written; write several as [a, b], and match part of one with an identity's pattern", text)
			}
			clause.Values = append(clause.Values, text)
			if t.Inputs(clause.Ref)&(OnArguments|OnBody) != 0 && jsonNumber.MatchString(text) {
				clause.numbers = append(clause.numbers, rawjson.Decimal(text))
			}
		}
		condition = append(condition, clause)
		if clause.Ref != None {
			t.defs[clause.Ref].compared = append(t.defs[clause.Ref].compared, clause.Values...)
		}
	}
	return condition
}

// isAddress reports whether an identity is the address, perhaps by another name.
func (t *Table) isAddress(ref Ref) bool {
	d := &t.defs[ref]
	isPlain := len(d.sources) == 1 && d.sources[0].mapping == nil && d.fallback == nil
	return ref == Address || isPlain && t.comesFrom(ref, Address)
}

// Holds tests the condition. Clauses that depend on unknown inputs are not read.
func (condition Condition) Holds(c *Caller, unknown Inputs) Truth {
	truth := Yes
	for _, clause := range condition {
		if unknown != 0 && c.table.Inputs(clause.Refs()...)&unknown != 0 {
			truth = Maybe
		} else if !clause.Holds(c) {
			return No
		}
	}
	return truth
}

// Refs returns the identities that the condition reads.
func (condition Condition) Refs() (refs []Ref) {
	for _, clause := range condition {
		refs = append(refs, clause.Refs()...)
	}
	return refs
}

// Implies reports whether everybody who meets the condition meets other too.
func (condition Condition) Implies(other Condition) bool {
	return !slices.ContainsFunc(other, func(wide Clause) bool {
		return !slices.ContainsFunc(condition, func(narrow Clause) bool { return narrow.implies(wide) })
	})
}

// Contradicts reports whether nobody can meet both conditions. An identity
// that is split, or that may be an array of scopes, roles or groups, can meet
// two clauses with different values, and an address can be in two networks.
func (t *Table) Contradicts(a, b Condition) bool {
	return slices.ContainsFunc(a, func(x Clause) bool {
		hasOneValue := x.Ref != None && x.Among == nil && !t.several(x.Ref) && !t.isAddress(x.Ref)
		return hasOneValue && slices.ContainsFunc(b, func(y Clause) bool {
			shared := func(v string) bool { return slices.Contains(y.Values, v) }
			return x.Ref == y.Ref && y.Among == nil && !slices.ContainsFunc(x.Values, shared)
		})
	})
}

var listName = regexp.MustCompile(`(?i)(s|scope|scp|role|group|permission|aud|audience|tag)$`)

// several guesses whether an identity has several values. Whether a claim is
// an array cannot be known before a token is seen, so its name has to tell.
func (t *Table) several(ref Ref) bool {
	d := t.defs[ref]
	return ref >= builtIns && listName.MatchString(d.name) || slices.ContainsFunc(d.sources, func(s source) bool {
		return s.split != "" || s.path.Many() || listName.MatchString(s.name+s.path.String()) || s.other != None && t.several(s.other)
	})
}
