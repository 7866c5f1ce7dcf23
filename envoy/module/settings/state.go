package settings

import "mcplimit/policy/identity"

// A module cannot read nested metadata, and only some attributes. Envoy's set_filter_state filter, placed before the
// module, hands over the rest as text under these keys.

// PolicyKey holds the name of the request's policy, or a whole policy as JSON.
const PolicyKey = "mcplimit.policy"

// MetadataKey returns the key that holds a namespace of dynamic metadata, as JSON.
func MetadataKey(namespace string) string { return "mcplimit.metadata." + namespace }

// AttributeKey returns the key that holds an attribute which has no AttributeID.
func AttributeKey(name string) string { return "mcplimit.attribute." + name }

// AttributeID returns the number by which every supported Envoy gives an attribute to a module, if it does.
func AttributeID(name string) (id uint32, ok bool) {
	switch name {
	case "source.address":
		return 24, true
	case "connection.subject_peer_certificate":
		return 33, true
	case "connection.dns_san_peer_certificate":
		return 35, true
	case "connection.uri_san_peer_certificate":
		return 37, true
	case "connection.sha256_peer_certificate_digest":
		return 38, true
	case "xds.route_name":
		return 61, true
	default:
		return 0, false
	}
}

// StateEntry is one value that set_filter_state hands over.
type StateEntry struct {
	// Source is the attribute or the namespace, and Format is Envoy's format string for it.
	Source, Key, Format string
}

// StateFor returns the entries without which the module could not read all of these.
func StateFor(needs identity.Needs) (entries []StateEntry) {
	for _, namespace := range needs.Namespaces {
		entries = append(entries, StateEntry{namespace, MetadataKey(namespace), "%DYNAMIC_METADATA(" + namespace + ")%"})
	}
	for _, name := range needs.Attributes {
		if _, direct := AttributeID(name); !direct {
			entries = append(entries, StateEntry{name, AttributeKey(name), "%CEL(" + name + ")%"})
		}
	}
	return entries
}
