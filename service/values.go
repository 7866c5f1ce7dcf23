package service

import (
	"errors"
	"net/url"
	"strings"

	"mcplimit/policy/conf"
)

// Size is a flag for a number of bytes. It is written as in a policy, and is above zero.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error { return positive((*int64)(s), conf.ParseSize, text) }

// Count is a flag for a number of things. It is written as in a policy, and is above zero.
type Count int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Count) UnmarshalText(text []byte) error { return positive((*int64)(c), conf.ParseCount, text) }

func positive(value *int64, parse func(string) (int64, error), text []byte) error {
	parsed, err := parse(string(text))
	if err != nil {
		return err
	}
	if parsed == 0 {
		return errors.New("it must be more than 0")
	}
	*value = parsed
	return nil
}

// collector is a flag that names where spans go. A URL without a path gets the usual one.
type collector struct{ url *url.URL }

// String implements fmt.Stringer.
func (c collector) String() string {
	if c.url == nil {
		return ""
	}
	return c.url.String()
}

func (c *collector) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	u, err := url.Parse(string(text))
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return errors.New("write the URL of an OTLP/HTTP collector, such as http://localhost:4318")
	case u.User != nil || u.RawQuery != "":
		return errors.New("a user or a query would not be sent; put credentials in OTEL_EXPORTER_OTLP_HEADERS")
	case strings.Trim(u.Path, "/") == "":
		u.Path = "/v1/traces"
	}
	c.url = u
	return nil
}
