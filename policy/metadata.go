package policy

// MetadataKey is the gRPC metadata entry in which Envoy names a request's policy, or sends its text.
const MetadataKey = "mcplimit-policy"

// GuardKey is the entry by which Envoy says, with the value "always", that it asks for a token
// only on the endpoints. MCP on any other path is then refused even under a policy in shadow.
const GuardKey = "mcplimit-guard"

// ServerKey is the entry in which Envoy says where mcplimit can cancel or poll a request's work.
const ServerKey = "mcplimit-server"
