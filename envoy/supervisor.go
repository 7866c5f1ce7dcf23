package envoy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"mcplimit/policy"
	"mcplimit/service"
)

const (
	// listenerLife is how long the connections of a listener live on once it has been replaced. Each is closed after
	// its next response, so this bounds only a stream that stays open all that time.
	listenerLife = 30 * 24 * time.Hour
	drainPoll    = 20 * time.Millisecond
	// lastCalls is the least time that calls get which came just before the port closed.
	lastCalls = 500 * time.Millisecond
)

// OptionsError says that no configuration can be written for a policy with the options that were given.
type OptionsError struct{ error }

// Supervisor runs one Envoy, and keeps its configuration in step with a policy. It implements service.Follower.
//
// The clusters do not depend on the policy, and are in the bootstrap. The listeners are in a file that Envoy watches,
// so a change replaces the filters and the routes together, and running calls finish under the old ones.
type Supervisor struct {
	*Process // nil until Start

	options Options
	// dir is one that only this user can enter. It has the configuration and the filter's socket.
	dir       string
	bootstrap string
	listeners string
}

// NewSupervisor prepares to run Envoy. Follow must come before Start, and Close at the end.
func NewSupervisor(o Options) (*Supervisor, error) {
	dir, err := os.MkdirTemp("", "mcplimit-")
	if err != nil {
		return nil, err
	}
	s := &Supervisor{options: o, dir: dir}
	s.options.listenersFile = filepath.Join(dir, "listeners.yaml")
	if o.Module == nil {
		s.options.Filter = s.FilterAddr()
	}
	return s, nil
}

// FilterAddr is where Envoy looks for the filter, unless that is a module.
func (s *Supervisor) FilterAddr() string { return "unix:" + filepath.Join(s.dir, "filter.sock") }

// Accept implements service.Follower.
func (s *Supervisor) Accept(p *policy.Policy) error {
	_, err := configure("standalone", p, s.options)
	if err != nil {
		return OptionsError{err}
	}
	return nil
}

// Follow implements service.Follower.
func (s *Supervisor) Follow(p *policy.Policy) (provides string, err error) {
	c, err := configure("standalone", p, s.options)
	if err != nil {
		return "", err
	}
	if s.bootstrap == "" {
		s.bootstrap, err = render("standalone", c)
		if err != nil {
			return "", err
		}
	}
	listeners, err := render("listeners", c)
	if err == nil && listeners != s.listeners {
		err = s.publish(listeners)
	}
	return c.Provides.String(), err
}

// publish replaces the file by renaming, which is the only change that Envoy notices.
func (s *Supervisor) publish(listeners string) error {
	draft := s.options.listenersFile + ".new"
	err := os.WriteFile(draft, []byte(listeners), 0o600)
	if err == nil {
		err = os.Rename(draft, s.options.listenersFile)
	}
	if err != nil {
		return fmt.Errorf("giving Envoy its configuration: %w", err)
	}
	s.listeners = listeners
	return nil
}

// Start runs Envoy in this process's working directory, and waits until it serves. It sets the command's directories.
func (s *Supervisor) Start(ctx context.Context, command Command) (err error) {
	// Envoy would share a port with another Envoy, or take its socket away, without a word.
	trial, err := service.Listen(ctx, "--listen", s.options.Listen)
	if err != nil {
		return err
	}
	if err := trial.Close(); err != nil {
		return err
	}
	command.Dir, command.WorkDir = s.dir, "."
	command.Args = append(command.Args,
		"--drain-strategy", "immediate", "--drain-time-s", strconv.Itoa(int(listenerLife.Seconds())))
	s.Process, err = command.Start(ctx, s.bootstrap)
	return err
}

// Drain lets Envoy take calls until a moment when none runs, but no longer than limit, and then closes its port.
// GET streams and subscriptions, which would never end, do not count. It returns the number of calls that are left.
func (s *Supervisor) Drain(ctx context.Context, limit time.Duration) (int64, error) {
	deadline := time.Now().Add(limit)
	_, err := s.awaitQuiet(ctx, deadline)
	if err != nil {
		return 0, err
	}
	_, err = s.admin.call(ctx, "POST", "/drain_listeners")
	if err != nil {
		return 0, err
	}
	return s.awaitQuiet(ctx, time.Now().Add(max(time.Until(deadline), lastCalls)))
}

func (s *Supervisor) awaitQuiet(ctx context.Context, deadline time.Time) (calls int64, err error) {
	const (
		requests = "http.mcp.downstream_rq_active"
		unsent   = "http.mcp.downstream_cx_tx_bytes_buffered"
		streams  = "cluster.streams.upstream_rq_active"
	)
	for tick := time.Tick(drainPoll); ; <-tick {
		stats, err := s.admin.stats(ctx, requests+"|"+unsent+"|"+streams)
		calls = stats[requests] - stats[streams]
		isQuiet := calls <= 0 && stats[unsent] == 0
		if err != nil || isQuiet || time.Now().After(deadline) {
			return calls, err
		}
	}
}

// Close ends Envoy, if it runs, and removes its files. It is an error if Envoy had ended by itself.
func (s *Supervisor) Close() error {
	var err error
	if s.Process != nil {
		select {
		case <-s.Exited():
			err = errors.New("stopping, since Envoy has ended with " + s.child.ProcessState.String())
		default:
		}
		s.Stop()
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}
