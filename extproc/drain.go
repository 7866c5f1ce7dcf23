package extproc

import "time"

const (
	// drainPoll is how often a drain looks whether calls are running.
	drainPoll = 5 * time.Millisecond
	// lull is the time for the last replies to reach Envoy, and for its last streams to reach us.
	lull = 500 * time.Millisecond
)

// drain ends all streams, and loses as few calls as it can.
//
// While any call runs, this process keeps the port and the embedded store, so its successor cannot start. It therefore
// goes on taking calls until a moment when none runs. Envoy is first told to leave its connections (GOAWAY), and a
// second gRPC server takes the new ones. Behind a load balancer those go to other replicas, and the moment comes soon.
//
// Then the port closes. GET streams and subscriptions, which would never end, are reset.
func (s *Server) drain() error {
	deadline := time.Now().Add(s.options.Drain)
	var err error
	if s.calls() > 0 {
		s.retireServer()
		err = s.startServer()
		for s.calls() > 0 && time.Now().Before(deadline) {
			time.Sleep(drainPoll)
		}
	}
	_ = s.port.Close() // it has accepted nothing
	s.retireServer()
	s.awaitLastStreams(deadline)
	for _, server := range s.servers {
		server.Stop()
	}
	s.stopping.Wait()
	return err
}

func (s *Server) calls() int64 { return s.service.Engine.Calls() }

// retireServer makes the newest gRPC server take no more connections or streams. Those that it has go on.
func (s *Server) retireServer() { s.stopping.Go(s.servers[len(s.servers)-1].GracefulStop) }

// awaitLastStreams returns when all streams have ended, or after a lull without calls. Calls that came just before
// the port closed have until the deadline, and at least one lull.
func (s *Server) awaitLastStreams(deadline time.Time) {
	ended := make(chan struct{})
	go func() {
		s.stopping.Wait()
		close(ended)
	}()
	quietSince := time.Now()
	for time.Since(quietSince) < lull {
		select {
		case <-ended:
			return
		case now := <-time.After(drainPoll):
			if s.calls() > 0 && now.Before(deadline) {
				quietSince = now
			}
		}
	}
	if calls := s.calls(); calls > 0 {
		s.service.Log.Warn("calls outlasted --drain, and are reset", "calls", calls)
	}
}
