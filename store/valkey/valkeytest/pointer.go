package valkeytest

import (
	"io"
	"net"
	"sync/atomic"
)

// Pointer is an address that can be made to lead elsewhere, as a DNS name can.
// Connections that are open stay where they are.
type Pointer struct {
	listener net.Listener
	target   atomic.Pointer[Server]
}

// Pointer returns an address that leads to s.
func (s *Server) Pointer() *Pointer {
	listener, err := new(net.ListenConfig).Listen(s.t.Context(), "tcp", "127.0.0.1:0")
	must(s.t, err)
	s.t.Cleanup(func() { _ = listener.Close() })
	p := &Pointer{listener: listener}
	p.To(s)
	go func() {
		for in, err := listener.Accept(); err == nil; in, err = listener.Accept() {
			if out, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", p.target.Load().Addr); err == nil {
				go pour(in, out)
				go pour(out, in)
			} else {
				_ = in.Close()
			}
		}
	}()
	return p
}

func pour(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
}

// To makes new connections go to s.
func (p *Pointer) To(s *Server) { p.target.Store(s) }

// URL returns what --store takes.
func (p *Pointer) URL() string { return "redis://" + p.listener.Addr().String() }
