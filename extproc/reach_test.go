package extproc

import (
	"net"
	"testing"

	"google.golang.org/grpc/peer"
)

func TestAnAddressOnEnvoysLoopbackIsUsedOnlyOnItsMachine(t *testing.T) {
	const private, named = "http://127.0.0.1:8080?from=127.0.0.2", "http://server:3000"
	here := &net.TCPAddr{IP: net.ParseIP("192.0.2.1")}
	for envoy, want := range map[net.Addr]string{
		&net.UnixAddr{}: private, &net.TCPAddr{IP: net.IPv6loopback}: private, here: private,
		&net.TCPAddr{IP: net.ParseIP("192.0.2.2")}: "",
	} {
		ctx := peer.NewContext(t.Context(), &peer.Peer{Addr: envoy, LocalAddr: here})
		if got := reachable(ctx, private); got != want || reachable(ctx, named) != named {
			t.Errorf("Envoy at %v: got %q, want %q", envoy, got, want)
		}
	}
}
