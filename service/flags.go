package service

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"mcplimit/engine/exchange"
	"mcplimit/service/webhook"
	"mcplimit/store"
	"mcplimit/store/embedded"
	"mcplimit/store/valkey"
)

// Flags are the settings that every front end takes, tagged for the kong parser. The parser needs FlagDefaults as
// its variables.
type Flags struct {
	Policy     []string   `placeholder:"FILE_OR_DIR" help:"A policy file, or a directory of them. Repeatable. Reloaded on change and on SIGHUP."`
	Admin      string     `default:"127.0.0.1:9003" help:"Where the console, the admin API, /metrics, /healthz and /readyz are served."`
	CaptureDir string     `placeholder:"DIR" help:"Where captures go. Default: captures in the store's directory, or in the state directory."`
	LogLevel   slog.Level `default:"info" help:"debug, info, warn or error. Refusals are logged at info."`

	Store         string        `group:"Store" placeholder:"DIR_OR_URL" help:"Where counts and idempotency records are kept: a directory, \"memory\", or for several replicas a redis:// or rediss:// URL. Default: mcplimit in the user's state directory."`
	StorePassword string        `group:"Store" help:"The password, if the URL has none. Prefer the variable, which other users cannot see."`
	StoreTimeout  time.Duration `group:"Store" default:"${storeTimeout}" help:"The longest that a shared store may take to answer; then on_store_error applies."`

	AdminToken string `help:"Lets other machines see the console, and use the admin API and its commands."`
	Webhook    string `placeholder:"URL" help:"Where events are posted: crossed thresholds, empty balances, opened breakers and blocks. They are signed with MCPLIMIT_WEBHOOK_SECRET."`

	Trace         bool      `group:"Traces" help:"Export a span for each MCP request over OTLP/HTTP, as the OTEL_* variables say."`
	TraceEndpoint collector `group:"Traces" placeholder:"URL" help:"Export them to this collector, such as http://localhost:4318. Implies --trace."`

	MaxToolLabels Count `group:"Built-in limits" default:"${labels}" help:"Tool names as metric labels; further ones are \"other\"."`
	MaxBody       Size  `group:"Built-in limits" default:"${body}" help:"A request body."`
	MaxDepth      Count `group:"Built-in limits" default:"${depth}" help:"The nesting of a request's JSON."`
	MaxResult     Size  `group:"Built-in limits" default:"${result}" help:"One result that is held to be checked."`
	MaxHeld       Size  `group:"Built-in limits" default:"${held}" help:"All large results that are held together, and again all large requests. One caller gets about half."`
	MaxWaiters    Count `group:"Built-in limits" default:"${waiters}" help:"Calls waiting for one counter."`
	MaxKeys       Count `group:"Built-in limits" default:"${keys}" help:"Counters of one rule; further callers share one. One caller may make a quarter of them, also in a shared store."`
	MaxRecords    Size  `group:"Built-in limits" default:"${records}" help:"Idempotency records; further keys are refused. One caller may fill a quarter of this, also in a shared store."`
	MaxKept       Size  `group:"Built-in limits" default:"${kept}" help:"What is kept of shortened results, for read_more. One caller may fill half of what the others leave."`
	MaxInline     Count `group:"Built-in limits" default:"${inline}" help:"Policies from Envoy's config that are kept compiled."`
}

// FlagDefaults returns the values of the variables in the tags of Flags.
func FlagDefaults() map[string]string {
	limits := exchange.DefaultLimits()
	mebibytes := func(n int64) string { return strconv.FormatInt(n>>20, 10) + "MiB" }
	return map[string]string{
		"body":         mebibytes(limits.MaxBody),
		"result":       mebibytes(int64(limits.MaxResult)),
		"held":         mebibytes(limits.MaxHeld),
		"records":      mebibytes(limits.MaxRecords),
		"kept":         mebibytes(store.DefaultMaxKept),
		"depth":        strconv.Itoa(limits.MaxDepth),
		"waiters":      strconv.Itoa(limits.MaxWaiters),
		"keys":         strconv.Itoa(limits.MaxKeys),
		"labels":       strconv.Itoa(DefaultMaxToolLabels),
		"inline":       strconv.Itoa(DefaultMaxInline),
		"storeTimeout": valkey.DefaultTimeout.String(),
	}
}

// Config returns what the flags ask for. An error means that they were written wrongly.
func (f *Flags) Config() (Config, error) {
	wantsTraces := f.Trace || f.TraceEndpoint.url != nil
	config := Config{
		Policies:   f.Policy,
		Admin:      f.Admin,
		AdminToken: f.AdminToken,
		Trace:      wantsTraces && !strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"),
		Collector:  f.TraceEndpoint.url,
		Store:      embedded.Options{MaxKeys: int(f.MaxKeys), MaxRecordBytes: int64(f.MaxRecords)},
		Limits: exchange.Limits{
			MaxBody:    int64(f.MaxBody),
			MaxDepth:   int(f.MaxDepth),
			MaxResult:  int(f.MaxResult),
			MaxHeld:    int64(f.MaxHeld),
			MaxWaiters: int(f.MaxWaiters),
			MaxKeys:    int(f.MaxKeys),
			MaxRecords: int64(f.MaxRecords),
		},
		MaxKept:       int64(f.MaxKept),
		MaxInline:     int(f.MaxInline),
		MaxToolLabels: int(f.MaxToolLabels),
		LogFormat: func(output io.Writer) slog.Handler {
			return slog.NewJSONHandler(output, &slog.HandlerOptions{Level: f.LogLevel})
		},
	}
	if err := f.chooseStore(&config); err != nil {
		return Config{}, err
	}
	if f.Webhook != "" {
		receiver, err := webhook.ParseURL(f.Webhook)
		if err != nil {
			return Config{}, fmt.Errorf("--webhook: %w", err)
		}
		config.Webhook, config.WebhookSecret = receiver, os.Getenv(webhook.SecretVariable)
	}
	files := cmp.Or(config.Store.Dir, stateDir(), ".")
	config.CaptureDir = cmp.Or(f.CaptureDir, filepath.Join(files, "captures"))
	return config, nil
}

var looksLikeServer = regexp.MustCompile(`(?i)^((redis|valkey)s?(:|$)|[^/]*:\d+$|\$)`)

// chooseStore sets the shared store's server, or the embedded store's directory, or neither for "memory".
func (f *Flags) chooseStore(config *Config) error {
	switch {
	case strings.Contains(f.Store, "://"):
		server, err := valkey.ParseURL(f.Store, f.StorePassword)
		if err != nil {
			return fmt.Errorf("--store: %w", err)
		}
		config.Shared = Shared{Server: server, Timeout: f.StoreTimeout}
	case f.StorePassword != "" || looksLikeServer.MatchString(f.Store):
		// Each replica would make a directory of that name, and count alone.
		return errors.New("--store: a server is named by a URL, as in redis://host:6379; " +
			"for a directory of such a name, begin with ./")
	case !strings.EqualFold(f.Store, "memory"):
		config.Store.Dir = cmp.Or(f.Store, stateDir())
		if config.Store.Dir == "" {
			return errors.New(`there is no home directory to keep counts in; give --store a directory, or "memory"`)
		}
	}
	return nil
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
