// Package extproc speaks Envoy's external processing protocol: it turns Envoy's
// messages into the events of an exchange, and the exchange's steps into replies.
package extproc

import (
	"math"
	"runtime"
	"slices"
	"strings"
	"time"

	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"

	"mcplimit/engine/exchange"
	"mcplimit/policy"
	"mcplimit/policy/provision"
	"mcplimit/service"
)

// ServiceName is the gRPC service that Envoy calls, as health checks name it.
const ServiceName = "envoy.service.ext_proc.v3.ExternalProcessor"

// NewServer returns a gRPC server that has the filter registered.
func NewServer(running *service.Service, options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(slices.Concat(options, Tuning(), []grpc.ServerOption{grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(protocodec.Name)})})...)
	procv3.RegisterExternalProcessorServer(server, &filter{engine: running.Engine, policies: running.Policies, proxies: running.Proxies})
	return server
}

// Tuning returns the settings of the gRPC transport.
func Tuning() []grpc.ServerOption {
	const transportBuffer = 256 << 10
	return []grpc.ServerOption{
		// Workers keep their grown stacks. They take turns, so more of them means
		// colder caches; a stream that finds none free gets a new goroutine.
		grpc.NumStreamWorkers(uint32(64 * runtime.GOMAXPROCS(0))), //nolint:gosec // a few thousand at most
		// Fixed windows spare the pings that would size them.
		grpc.StaticStreamWindowSize(1 << 20), grpc.StaticConnWindowSize(16 << 20),
		grpc.ReadBufferSize(transportBuffer), grpc.WriteBufferSize(transportBuffer),
		// Envoy's buffer limit bounds a message. Refusing one here would turn a 413 into a 500.
		grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 100 * time.Millisecond, PermitWithoutStream: true}),
		// A proxy that vanishes without closing its connection must not keep its slots.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 20 * time.Second}),
		experimental.BufferPool(new(frames)),
		grpc.WaitForHandlers(true),
	}
}

type filter struct {
	procv3.UnimplementedExternalProcessorServer
	engine   *exchange.Engine
	policies *policy.Set
	proxies  *provision.Proxies
}

// codec leaves Envoy's messages undecoded and our encoded ones as they are, and treats all others as usual.
type codec struct{ encoding.CodecV2 }

// Marshal implements encoding.CodecV2.
func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if ready, ok := v.(*encoded); ok {
		return mem.BufferSlice(*ready), nil
	}
	return c.CodecV2.Marshal(v)
}

// Unmarshal implements encoding.CodecV2.
func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if m, ok := v.(*message); ok {
		var whole strings.Builder // which, unlike Materialize, does not first clear what it fills
		whole.Grow(data.Len())
		for _, part := range data {
			whole.Write(part.ReadOnlyData())
		}
		m.read(wire(whole.String()))
		return nil
	}
	return c.CodecV2.Unmarshal(data, v)
}
