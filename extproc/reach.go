package extproc

import (
	"context"
	"net"

	"google.golang.org/grpc/peer"

	"mcplimit/engine/upstream"
)

// reachable returns the address at which Envoy says that a request's server can be reached,
// or "" if that is on the loopback of an Envoy which runs on another machine.
func reachable(ctx context.Context, server string) string {
	if server == "" || onThisMachine(ctx) {
		return server
	}
	if address, err := upstream.ParseAddress(server); err != nil || address.Local() {
		return ""
	}
	return server
}

func onThisMachine(ctx context.Context) bool {
	envoy, ok := peer.FromContext(ctx)
	if !ok {
		return false
	}
	from, isTCP := envoy.Addr.(*net.TCPAddr)
	to, _ := envoy.LocalAddr.(*net.TCPAddr)
	return !isTCP || from.IP.IsLoopback() || to != nil && from.IP.Equal(to.IP)
}
