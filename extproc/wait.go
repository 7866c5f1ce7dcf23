package extproc

import (
	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"mcplimit/policy/provision"
)

// askForTime extends Envoy's message_timeout for a call that has begun to wait in a queue, if that may take long.
// An Envoy without a max_message_timeout ignores the request.
func (s *host) askForTime() {
	if s.extended || !s.driver.Exchange().IsQueued() {
		return
	}
	s.extended = true
	wait := s.policy.Extremes().Wait
	if wait <= provision.ShortWait {
		return
	}
	timeout := provision.TimeoutFor(wait)
	s.write(&procv3.ProcessingResponse{OverrideMessageTimeout: durationpb.New(timeout)})
}
