package rule

// The names that the engine still tests.
const (
	BodyKind    = "body"
	TimeoutKind = "timeout"
)
