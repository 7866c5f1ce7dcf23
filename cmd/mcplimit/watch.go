package main

import (
	"errors"
	"net/url"
	"os"
	"strings"

	"mcplimit/internal/service"
)

// watchFlags are the flags of serve that say how the filter is watched.
type watchFlags struct {
	AdminToken    string    `help:"Lets other machines see the status page, and call sync, usage and reset."`
	Trace         bool      `group:"Traces" help:"Export a span for each MCP request over OTLP/HTTP, as the OTEL_* variables say."`
	TraceEndpoint collector `group:"Traces" placeholder:"URL" help:"Export them to this collector, such as http://localhost:4318. Implies --trace."`
	MaxToolLabels count     `group:"Built-in limits" default:"${labels}" help:"Tool names as metric labels; further ones are \"other\"."`
}

func (f *watchFlags) config() service.Watch {
	disabled := strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true")
	return service.Watch{
		AdminToken: f.AdminToken, MaxToolLabels: int(f.MaxToolLabels),
		Trace: (f.Trace || f.TraceEndpoint.url != nil) && !disabled, Collector: f.TraceEndpoint.url,
	}
}

// collector is a flag that names where spans go. A URL without a path gets the usual one.
type collector struct{ url *url.URL }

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
