package main

import (
	"fmt"
	"net/url"
	"os"
	"strings"

	"mcplimit/envoy"
	"mcplimit/service"

	"github.com/alecthomas/kong"
)

// proxyFlags are the flags of a complete configuration that the commands envoy and run share.
type proxyFlags struct {
	UpstreamCA  string   `placeholder:"FILE" env:"MCPLIMIT_UPSTREAM_CA,SSL_CERT_FILE" help:"The CAs for the https URLs of --upstream, --jwks and --authz. By default /etc/ssl/certs/ca-certificates.crt."`
	Host        []string `placeholder:"HOST" help:"A host name that clients ask for. A complete configuration sends such requests to the server under its own address. Repeatable."`
	CORS        []string `placeholder:"ORIGIN" help:"Let web pages of this origin call the server, and read every reply. Repeatable."`
	MaxMemory   size     `placeholder:"SIZE" help:"The heap at which the Envoy of a complete configuration sheds load. By default 160MiB."`
	TrustedHops uint     `placeholder:"N" help:"How many proxies in front add to X-Forwarded-For, from which the caller's address is then taken."`
	AllowSSE    bool     `help:"Do not block /sse and /messages. Calls by that transport have no limits."`
	FailOpen    bool     `help:"Let calls pass without limits while mcplimit is down. By default they get 500."`

	Issuer      string   `group:"Authentication" placeholder:"URL" help:"The issuer of the tokens. Needed if the policy reads claims."`
	JWKS        string   `group:"Authentication" placeholder:"FILE_OR_URL" help:"The issuer's public keys."`
	Audience    []string `group:"Authentication" sep:"none" help:"Accept only tokens for this audience. By default that is --resource. Repeatable."`
	AnyAudience bool     `group:"Authentication" help:"Accept tokens that the issuer gave to any application."`
	Resource    string   `group:"Authentication" placeholder:"URL" help:"The endpoint's public URL. Adds the OAuth discovery challenge to every 401, and its host counts as a --host."`
	Authz       string   `group:"Authentication" placeholder:"URL" help:"An HTTP authorization service, which is asked about every request. Its response headers become identities."`
}

func (f *proxyFlags) options(listen string, upstreams []string, filter *service.Flags) envoy.Options {
	return envoy.Options{
		Listen: listen, Upstream: strings.Join(upstreams, ","), UpstreamCA: f.UpstreamCA, Hosts: f.Host, Origins: f.CORS,
		MaxBody: int64(filter.MaxBody), MaxMemory: int64(f.MaxMemory),
		TrustedHops: f.TrustedHops, AllowSSE: f.AllowSSE, FailOpen: f.FailOpen,
		Issuer: f.Issuer, JWKS: f.JWKS, Audiences: f.Audience, AnyAudience: f.AnyAudience, Resource: f.Resource,
		Authz: f.Authz,
	}
}

func (f *proxyFlags) warn() {
	keys, err := url.Parse(f.JWKS)
	if err == nil && keys.Scheme == "http" && !envoy.IsLoopback(keys.Hostname()) {
		fmt.Fprintln(os.Stderr, "warning: whoever can answer in place of --jwks can sign tokens; use https or a file")
	}
}

// refuseRepeats refuses a second value for a flag that takes one, which would silently replace the first.
func refuseRepeats(line *kong.Context) error {
	given := map[string]bool{}
	for _, word := range line.Path {
		flag := word.Flag
		if flag == nil || flag.IsCumulative() || flag.IsBool() {
			continue
		}
		if given[flag.Name] {
			return fmt.Errorf("--%s is given twice; keep one", flag.Name)
		}
		given[flag.Name] = true
	}
	return nil
}
