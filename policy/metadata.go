package policy

// MetadataKey is the gRPC metadata entry in which Envoy names a request's policy, or sends its text.
const MetadataKey = "mcplimit-policy"
