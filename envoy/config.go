// Package envoy writes the Envoy configuration that fits a policy, and runs
// Envoy for the demo, the tests and the benchmark.
package envoy

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/exchange"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

//go:embed standalone.yaml.tmpl
var standaloneText string

var standalone = template.Must(template.New("standalone").Funcs(template.FuncMap{
	"quote":   rawjson.Quote,
	"literal": func(s string) string { return rawjson.Quote(strings.ReplaceAll(s, "%", "%%")) }, // for fields that Envoy formats
	"seconds": func(d time.Duration) string { return strconv.FormatInt(refusal.Seconds(d), 10) + "s" },
	"list": func(items []string) string {
		quoted := make([]string, len(items))
		for i, item := range items {
			quoted[i] = rawjson.Quote(item)
		}
		return "[" + strings.Join(quoted, ", ") + "]"
	},
}).Parse(standaloneText))

// Options are the flags of `mcplimit envoy`. An address is HOST:PORT or unix:PATH.
type Options struct {
	Listen, Upstream, Filter string
	// MaxBody is the filter's built-in limit on request bodies.
	MaxBody int64
	// Issuer and JWKS, a file or a URL, add token verification.
	Issuer, JWKS, Audience string
	// Resource is the server's public URL. It adds OAuth discovery.
	Resource string
}

type config struct {
	Policy                      string
	Listen, Upstream, Filter    address
	BufferLimit                 int64
	MessageTimeout, IdleTimeout time.Duration
	Needs                       identity.Needs
	Endpoints                   string // a regular expression, or "" for every path
	JWT                         *jwt
}

type address struct {
	Host, Path string
	Port       uint64
	Named      bool // Host must be looked up
}

type jwt struct {
	Issuer, Keys, Audience string
	Resource, MetadataURL  string
	KeyServer              *address
	TLS                    bool
	Optional               bool
}

// Standalone returns a complete configuration. Its errors are about the options.
func Standalone(p *policy.Policy, o Options) (string, error) {
	const margin = 10 * time.Second
	extremes := p.Extremes()
	c := config{
		Policy: p.Name, Needs: p.Identities.Needs(),
		BufferLimit:    min(extremes.Body, cmp.Or(o.MaxBody, exchange.DefaultLimits().MaxBody)) + exchange.Headroom,
		MessageTimeout: min(extremes.Wait+margin, rule.MaxWait),
		IdleTimeout:    max(time.Hour, extremes.Wait+extremes.Timeout+margin),
	}
	if expressions := p.EndpointExpressions(); expressions != nil {
		c.Endpoints = "(?i)(" + strings.Join(expressions, "|") + ")/?|.*;.*" // behind a semicolon anything may hide
	}
	var errs [4]error
	if c.Listen, errs[0] = parseAddress("--listen", o.Listen, "0.0.0.0"); c.Listen.Host == "localhost" {
		c.Listen.Host = "127.0.0.1"
	} else if c.Listen.Named {
		errs[0] = fmt.Errorf("--listen %s: Envoy listens on an IP address, not a name; write one such as 127.0.0.1:8080", o.Listen)
	}
	c.Upstream, errs[1] = parseAddress("--upstream", o.Upstream, "127.0.0.1")
	c.Filter, errs[2] = parseAddress("--filter", o.Filter, "127.0.0.1")
	c.JWT, errs[3] = o.jwt(p, slices.Contains(c.Needs.Namespaces, identity.JWTNamespace))
	if err := errors.Join(errs[:]...); err != nil {
		return "", err
	}
	var out strings.Builder
	err := standalone.Execute(&out, c)
	return out.String(), err
}

func parseAddress(flag, text, defaultHost string) (address, error) {
	if path, ok := strings.CutPrefix(text, "unix:"); ok && path != "" {
		return address{Path: path}, nil
	}
	host, port, err := net.SplitHostPort(text)
	a := address{Host: cmp.Or(host, defaultHost)}
	if err == nil {
		a.Port, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return address{}, fmt.Errorf("%s %s: write HOST:PORT, such as 127.0.0.1:3000, or unix:PATH", flag, text)
	}
	_, err = netip.ParseAddr(a.Host)
	a.Named = err != nil
	return a, nil
}

func (o *Options) jwt(p *policy.Policy, readsClaims bool) (*jwt, error) {
	switch {
	case o.Issuer != "" && o.JWKS != "":
	case readsClaims:
		return nil, errors.New("the policy reads claims, so Envoy must verify tokens; add --issuer URL and --jwks FILE_OR_URL")
	case o.Issuer+o.JWKS+o.Audience+o.Resource != "":
		return nil, errors.New("verifying tokens takes both --issuer and --jwks")
	default:
		return nil, nil
	}
	j := &jwt{Issuer: o.Issuer, Keys: o.JWKS, Audience: o.Audience, Resource: o.Resource, Optional: p.Catalog.AnonymousSeeAll}
	if u, err := url.Parse(o.JWKS); err == nil && (u.Scheme == "https" || u.Scheme == "http") {
		j.TLS = u.Scheme == "https"
		port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
		server, err := parseAddress("--jwks", net.JoinHostPort(u.Hostname(), port), "127.0.0.1")
		if j.KeyServer = &server; err != nil {
			return nil, err
		}
	}
	if o.Resource != "" {
		u, err := url.Parse(o.Resource)
		if err != nil || u.Scheme == "" || u.Host == "" {
			return nil, fmt.Errorf("--resource %s: write the URL that clients use, such as https://mcp.example.com/mcp", o.Resource)
		}
		j.MetadataURL = u.Scheme + "://" + u.Host + "/.well-known/oauth-protected-resource" + strings.TrimSuffix(u.EscapedPath(), "/")
	}
	return j, nil
}
