package identity

import (
	"slices"
	"strings"
)

// Origin is a place outside the call from which an identity takes its value.
type Origin struct {
	// Kind is "claim", "metadata", "attribute" or "header".
	Kind string
	// Name is that of the claim, the namespace, the attribute or the header.
	Name string
	// Path leads into the metadata.
	Path []string
}

// Namespace returns the namespace of dynamic metadata in which the origin is, or "".
func (o Origin) Namespace() string {
	switch o.Kind {
	case "claim":
		return JWTNamespace
	case "metadata":
		return o.Name
	default:
		return ""
	}
}

// IsOfPeer reports whether the origin is a part of the client's certificate.
func (o Origin) IsOfPeer() bool {
	return o.Kind == "attribute" && strings.HasSuffix(o.Name, "_peer_certificate")
}

// Sourced is an identity together with its origins, in the order in which they are tried.
type Sourced struct {
	Identity string
	Origins  []Origin
}

// Origins returns the identities that read the request's headers or what the proxy knows about it.
// A built-in identity is among them only if the policy names it.
func (t *Table) Origins() []Sourced {
	var all []Sourced
	for i, d := range t.defs {
		origins := t.ownOrigins(Ref(i))
		if origins != nil && (d.named || Ref(i) >= builtIns) {
			all = append(all, Sourced{Identity: d.name, Origins: origins})
		}
	}
	return all
}

// Dependents returns the identities that the policy uses and that no request can give a value by itself: each of
// their origins is metadata or the client's certificate, which a proxy supplies only if it is set up to. An identity
// that is a source of others is left out, since each of those may have further sources.
func (t *Table) Dependents() []Sourced {
	var dependents []Sourced
	for i, d := range t.defs {
		if !d.named || t.isSourceOfAnother(Ref(i)) {
			continue
		}
		if origins := t.dependencies(Ref(i)); origins != nil {
			dependents = append(dependents, Sourced{Identity: d.name, Origins: origins})
		}
	}
	return dependents
}

func (t *Table) ownOrigins(ref Ref) []Origin {
	var origins []Origin
	if ref < builtIns {
		for _, attribute := range builtInAttributes[ref] {
			origins = append(origins, Origin{Kind: "attribute", Name: attribute})
		}
	}
	for _, s := range t.defs[ref].sources {
		switch s.kind {
		case "claim", "metadata", "attribute", "header":
			origins = append(origins, s.origin())
		}
	}
	return origins
}

func (s *source) origin() Origin { return Origin{Kind: s.kind, Name: s.name, Path: s.path} }

func (t *Table) isSourceOfAnother(ref Ref) bool {
	return slices.ContainsFunc(t.defs, func(d definition) bool {
		return d.named && slices.ContainsFunc(d.sources, func(s source) bool { return s.other == ref })
	})
}

// dependencies returns the origins of all of an identity's sources, or nil if one of them needs nothing of the proxy.
func (t *Table) dependencies(ref Ref) []Origin {
	if ref == Peer {
		return t.ownOrigins(Peer)
	}
	var origins []Origin
	for _, s := range t.defs[ref].sources {
		var needed []Origin
		switch origin := s.origin(); {
		case origin.Namespace() != "" || origin.IsOfPeer():
			needed = []Origin{origin}
		case s.other != None:
			needed = t.dependencies(s.other)
		}
		if needed == nil {
			return nil
		}
		origins = append(origins, needed...)
	}
	return origins
}
