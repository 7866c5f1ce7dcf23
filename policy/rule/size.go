package rule

import (
	"net/http"

	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
)

// BuiltInSize is the default of the limits on a body and on a held result that hold whatever a rule says.
const BuiltInSize = 16 << 20

func bodyKind() *Kind {
	return &Kind{
		Name: "body", Traits: Plain | LimitsBody, unit: octets, value: schema.Size,
		doc:   "The bytes of the HTTP body. Without a selector it covers every request to an endpoint.",
		Topic: "Request size",
		read: func(s *settings) behaviour {
			if s.limit.Refusal == nil {
				s.limit.Refusal = s.Refusals[refusal.HTTP]
			}
			return body{}
		},
	}
}

type body struct{}

func (body) size(c *identity.Caller) int64 { return int64(len(c.Body)) }

func (b body) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	if size := b.size(c); size > n {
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

func (body) describe(l *Limit, n int64, _ Audience) Description {
	d := Description{Limit: "A body of " + SizeWords(n)}
	d.refuses("The request's body is too large", l.BodyTooLarge(n, n+1))
	return d
}

func argumentsKind() *Kind {
	return &Kind{
		Name: "arguments", unit: octets, value: schema.Size, read: func(*settings) behaviour { return arguments{} },
		doc:   "The bytes of a call's arguments.",
		Topic: "Request size",
	}
}

type arguments struct{}

func (arguments) size(c *identity.Caller) int64 { return int64(len(c.Request.Arguments.Raw)) }

func (b arguments) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	if size := b.size(c); size > n || n == 0 {
		p.refuse(l.argumentsTooLarge(n, size))
	}
}

func (l *Limit) argumentsTooLarge(n, size int64) *refusal.Facts {
	f := l.refuse(http.StatusRequestEntityTooLarge, n,
		"The arguments are %s, more than the limit %q allows (%s). Send less in one call.", plural(size, "byte"), l.Rule, plural(n, "byte"))
	f.Size = size
	return f
}

func (arguments) describe(l *Limit, n int64, _ Audience) Description {
	d := Description{Limit: "Arguments of " + SizeWords(n)}
	d.refuses("The arguments are too large", l.argumentsTooLarge(n, max(n+1, int64(len("{}")))))
	return d
}
