package stack

import (
	"context"
	"log/slog"
	"os"
	"sync"

	"mcplimit/envoy"
	"mcplimit/policy"
	"mcplimit/service"
)

// module is the filter inside Envoy. It reads the policy for itself, and this process reads it only to write the
// configuration.
type module struct {
	logger  *slog.Logger
	reloads chan struct{}
	cancel  context.CancelFunc
	watch   sync.WaitGroup
}

func startModule(ctx context.Context, config service.Config, proxy *envoy.Supervisor) (*module, error) {
	m := &module{logger: slog.New(config.LogFormat(os.Stderr)), reloads: make(chan struct{}, 1)}
	loader := &policy.Loader{
		Paths:  config.Policies,
		Set:    policy.NewSet(1),
		Log:    slog.New(errorsOnly{m.logger.Handler()}), // the module logs the rest
		Loaded: func(error) {},
		Accept: proxy.Accept,
		Follow: func(p *policy.Policy) error {
			_, err := proxy.Follow(p)
			return err
		},
	}
	if err := loader.Load(); err != nil {
		return nil, err
	}
	ctx, m.cancel = context.WithCancel(context.WithoutCancel(ctx))
	m.watch.Go(func() { loader.Watch(ctx, m.reloads) })
	return m, nil
}

func (m *module) log() *slog.Logger      { return m.logger }
func (m *module) command() envoy.Command { return envoy.Command{Output: os.Stderr} }
func (m *module) ready(listen string)    { m.logger.Info("taking calls", "listen", listen) }
func (m *module) failed() <-chan error   { return nil }
func (m *module) stopping()              { m.logger.Info("shutting down") }

func (m *module) reload() {
	select {
	case m.reloads <- struct{}{}:
	default: // a reload is already due
	}
}

func (m *module) close() error {
	m.cancel()
	m.watch.Wait()
	return nil
}

// errorsOnly drops all entries below the level of errors.
type errorsOnly struct{ slog.Handler }

func (errorsOnly) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }
