package main

import (
	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc/mem"
)

// floor is the least that a filter on grpc-go can do and still be shown a
// request's body: with mcplimit's transport, it reads nothing, asks for the body and leaves.
type floor struct {
	procv3.UnimplementedExternalProcessorServer
}

func (floor) Process(stream procv3.ExternalProcessor_ProcessServer) error {
	if stream.RecvMsg(nil) == nil && stream.SendMsg(unread{}) == nil {
		_ = stream.RecvMsg(nil) // either way the stream ends
	}
	return nil
}

// unread is a codec that reads nothing, and writes only an empty reply to request headers.
type unread struct{}

func (unread) Name() string { return "proto" }

func (unread) Unmarshal(mem.BufferSlice, any) error { return nil }

func (unread) Marshal(any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer{0x0a, 0}}, nil
}
