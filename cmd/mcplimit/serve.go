package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"mcplimit/engine/exchange"
	"mcplimit/service"
	"mcplimit/store/embedded"
	"mcplimit/store/valkey"
)

type serveCommand struct {
	Policy     []string       `placeholder:"FILE_OR_DIR" help:"A policy file, or a directory of them. Repeatable. Reloaded on change and on SIGHUP."`
	Listen     string         `default:"127.0.0.1:9002" help:"Where Envoy connects: HOST:PORT or unix:PATH."`
	Admin      string         `default:"127.0.0.1:9003" help:"Where /metrics, /healthz and /readyz are served."`
	CaptureDir string         `placeholder:"DIR" help:"Where captures go. Default: captures in the store's directory, or in the state directory."`
	Drain      *time.Duration `placeholder:"DURATION" help:"How long running calls get to finish at shutdown. Default: 60s with a shared store; else 10s, since no other replica takes calls meanwhile."`
	DrainDelay *time.Duration `placeholder:"DURATION" help:"How long new calls are still taken at shutdown, while the health checks already fail. Default: 2s with a shared store, else none."`
	LogLevel   slog.Level     `default:"info" help:"debug, info, warn or error. Refusals are logged at info."`

	Store         string        `group:"Store" placeholder:"DIR_OR_URL" help:"Where counts and idempotency records are kept: a directory, \"memory\", or for several replicas a redis:// or rediss:// URL. Default: mcplimit in the user's state directory."`
	StorePassword string        `group:"Store" help:"The password, if the URL has none. Prefer the variable, which other users cannot see."`
	StoreTimeout  time.Duration `group:"Store" default:"${storeTimeout}" help:"The longest that a shared store may take to answer; then on_store_error applies."`

	AdminToken string `help:"Lets other machines see the status page, and call sync, usage and reset."`

	Trace         bool      `group:"Traces" help:"Export a span for each MCP request over OTLP/HTTP, as the OTEL_* variables say."`
	TraceEndpoint collector `group:"Traces" placeholder:"URL" help:"Export them to this collector, such as http://localhost:4318. Implies --trace."`

	MaxToolLabels count `group:"Built-in limits" default:"${labels}" help:"Tool names as metric labels; further ones are \"other\"."`

	TLSCert     string `group:"TLS on the gRPC port" placeholder:"FILE" help:"The certificate, in PEM."`
	TLSKey      string `group:"TLS on the gRPC port" placeholder:"FILE" help:"Its key."`
	TLSClientCA string `group:"TLS on the gRPC port" name:"tls-client-ca" placeholder:"FILE" help:"Admit only clients with a certificate from this CA."`

	MaxBody    size  `group:"Built-in limits" default:"${body}" help:"A request body."`
	MaxDepth   count `group:"Built-in limits" default:"${depth}" help:"The nesting of a request's JSON."`
	MaxResult  size  `group:"Built-in limits" default:"${result}" help:"One result that is held to be checked."`
	MaxHeld    size  `group:"Built-in limits" default:"${held}" help:"All large results that are held together, and again all large requests. One caller gets about half."`
	MaxWaiters count `group:"Built-in limits" default:"${waiters}" help:"Calls waiting for one counter."`
	MaxKeys    count `group:"Built-in limits" default:"${keys}" help:"Counters of one rule; further callers share one. One caller may make a quarter of them, also in a shared store."`
	MaxRecords size  `group:"Built-in limits" default:"${records}" help:"Idempotency records; further keys are refused. One caller may fill a quarter of this, also in a shared store."`
	MaxInline  count `group:"Built-in limits" default:"${inline}" help:"Policies from Envoy's config that are kept compiled."`
}

func builtInDefaults() kong.Vars {
	limits := exchange.DefaultLimits()
	mebibytes := func(n int64) string { return strconv.FormatInt(n>>20, 10) + "MiB" }
	return kong.Vars{
		"body": mebibytes(limits.MaxBody), "result": mebibytes(int64(limits.MaxResult)), "held": mebibytes(limits.MaxHeld),
		"depth": strconv.Itoa(limits.MaxDepth), "waiters": strconv.Itoa(limits.MaxWaiters),
		"keys": strconv.Itoa(limits.MaxKeys), "records": mebibytes(limits.MaxRecords),
		"storeTimeout": valkey.DefaultTimeout.String(),
		"labels":       strconv.Itoa(service.DefaultMaxToolLabels), "inline": strconv.Itoa(service.DefaultMaxInline),
	}
}

func (c *serveCommand) Run(ctx context.Context) error {
	// The collector runs when the heap has doubled. This block, which is never
	// touched and so takes no memory, keeps it from running every few thousand
	// calls while the heap is small, and unlike GOGC costs no more when it is large.
	ballast := make([]byte, 16<<20)
	defer runtime.KeepAlive(ballast)

	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	config, err := c.config()
	if err != nil {
		return wrongCall{err}
	}
	s, err := service.Open(ctx, config)
	if err != nil {
		return err
	}
	return s.Run(ctx, reload)
}

var looksLikeServer = regexp.MustCompile(`(?i)^((redis|valkey)s?(:|$)|[^/]*:\d+$|\$)`)

func (c *serveCommand) config() (service.Config, error) {
	config := service.Config{
		Policies: c.Policy, Listen: c.Listen, Admin: c.Admin, AdminToken: c.AdminToken, Drain: 10 * time.Second,
		Trace: (c.Trace || c.TraceEndpoint.url != nil) && !strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), Collector: c.TraceEndpoint.url,
		TLS:   service.TLS{Cert: c.TLSCert, Key: c.TLSKey, ClientCA: c.TLSClientCA},
		Store: embedded.Options{Dir: cmp.Or(c.Store, stateDir()), MaxKeys: int(c.MaxKeys), MaxRecordBytes: int64(c.MaxRecords)},
		Limits: exchange.Limits{
			MaxBody: int64(c.MaxBody), MaxDepth: int(c.MaxDepth), MaxResult: int(c.MaxResult), MaxHeld: int64(c.MaxHeld), MaxWaiters: int(c.MaxWaiters),
			MaxKeys: int(c.MaxKeys), MaxRecords: int64(c.MaxRecords),
		},
		MaxInline: int(c.MaxInline), MaxToolLabels: int(c.MaxToolLabels),
		Log: slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: c.LogLevel})),
	}
	files := config.Store.Dir
	switch {
	case strings.Contains(c.Store, "://"):
		server, err := valkey.ParseURL(c.Store, c.StorePassword)
		if err != nil {
			return config, fmt.Errorf("--store: %w", err)
		}
		config.Shared = service.Shared{Server: server, Timeout: c.StoreTimeout}
		config.Drain = time.Minute          // several clients wait no longer
		config.DrainDelay = 2 * time.Second // for Envoy, which checks every second, to turn to the other replicas
		config.Store.Dir, files = "", cmp.Or(stateDir(), ".")
	case c.StorePassword != "" || looksLikeServer.MatchString(c.Store):
		// Each replica would make a directory of that name, and count alone.
		return config, errors.New("--store: a server is named by a URL, as in redis://host:6379; for a directory of such a name, begin with ./")
	case strings.EqualFold(c.Store, "memory"):
		config.Store.Dir, files = "", cmp.Or(stateDir(), ".")
	case files == "":
		return config, errors.New(`there is no home directory to keep counts in; give --store a directory, or "memory"`)
	}
	if c.Drain != nil {
		config.Drain = *c.Drain
	}
	if c.DrainDelay != nil {
		config.DrainDelay = *c.DrainDelay
	}
	config.CaptureDir = cmp.Or(c.CaptureDir, filepath.Join(files, "captures"))
	return config, nil
}

// stateDir returns the default place for stored data, or "" if there is none.
func stateDir() string {
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "mcplimit")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "state", "mcplimit")
	}
	return ""
}
