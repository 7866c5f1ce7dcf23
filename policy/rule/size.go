package rule

import (
	"net/http"

	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
)

// BodyKind is the name of the kind that limits the HTTP body.
const BodyKind = "body"

func bodyKind() *Kind {
	return &Kind{Name: BodyKind, Plain: true, unit: octets, read: func(s *settings) behaviour {
		if s.limit.Refusal == nil {
			s.limit.Refusal = s.Refusals[refusal.HTTP]
		}
		return body{}
	}}
}

type body struct{}

func (body) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	if size := int64(len(c.Body)); size > n {
		p.refuse(l.BodyTooLarge(n, size))
	}
}

// BodyTooLarge returns the refusal of a body of at least size bytes, under the number n.
func (l *Limit) BodyTooLarge(n, size int64) *refusal.Facts {
	f := l.refuse(http.StatusRequestEntityTooLarge, n,
		"The request body is larger than the limit %q allows (%s). Send less in one request.", l.Rule, plural(n, "byte"))
	f.Size = size
	return f
}

func argumentsKind() *Kind {
	return &Kind{Name: "arguments", unit: octets, read: func(*settings) behaviour { return arguments{} }}
}

type arguments struct{}

func (arguments) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	if size := int64(len(c.Request.Arguments.Raw)); size > n || n == 0 {
		f := l.refuse(http.StatusRequestEntityTooLarge, n,
			"The arguments are %s, more than the limit %q allows (%s). Send less in one call.", plural(size, "byte"), l.Rule, plural(n, "byte"))
		f.Size = size
		p.refuse(f)
	}
}
