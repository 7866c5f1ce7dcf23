package envoy

import (
	"fmt"
	"regexp"
	"strings"
)

// origin matches what a browser sends as Origin. The host may begin with a wildcard.
var origin = regexp.MustCompile(`^[a-z][-+.a-z0-9]*://((\*\.)?[-.\w]+|\[[0-9a-f:]+\])(:\d+)?$`)

// cors says which web pages may call the server.
type cors struct {
	// Origins is a regular expression without capturing groups.
	Origins string
}

func (o *Options) cors() (*cors, error) {
	if len(o.Origins) == 0 {
		return nil, nil
	}
	var expressions []string
	for _, text := range o.Origins {
		sent := strings.TrimSuffix(strings.ToLower(text), "/")
		if sent == "*" {
			expressions = append(expressions, ".+")
			continue
		}
		if !origin.MatchString(sent) {
			return nil, fmt.Errorf("--cors %s: write a page's origin, such as https://app.example.com, without a path; or * for any", text)
		}
		// Browsers leave a scheme's own port out.
		scheme, _, _ := strings.Cut(sent, ":")
		if port, known := defaultPorts()[scheme]; known {
			sent = strings.TrimSuffix(sent, ":"+port)
		}
		expressions = append(expressions, strings.Replace(regexp.QuoteMeta(sent), `\*`, `[-.\w]+`, 1))
	}
	return &cors{Origins: strings.Join(expressions, "|")}, nil
}
