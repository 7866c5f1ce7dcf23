package main

import (
	"context"
	"fmt"
	"net"
	"runtime"

	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"

	"mcplimit/extproc"
)

// stock is the unit B: an ext_proc on grpc-go's defaults that does nothing, in the default modes.
type stock struct {
	procv3.UnimplementedExternalProcessorServer
}

// serveIdle runs the stock filter, or the floor.
func serveIdle(ctx context.Context, name string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server, filter := grpc.NewServer(), procv3.ExternalProcessorServer(stock{})
	if name == floorName {
		defer runtime.KeepAlive(make([]byte, 16<<20)) // as in serve
		server, filter = grpc.NewServer(append(extproc.Tuning(), grpc.ForceServerCodecV2(unread{}))...), floor{}
	}
	procv3.RegisterExternalProcessorServer(server, filter)
	fmt.Println("listening on", listener.Addr())
	return server.Serve(listener)
}

func (stock) Process(stream procv3.ExternalProcessor_ProcessServer) error {
	for {
		in, err := stream.Recv()
		if err != nil {
			return nil //nolint:nilerr // every stream ends so
		}
		out := &procv3.ProcessingResponse{}
		switch part := in.GetRequest().(type) {
		case *procv3.ProcessingRequest_RequestHeaders:
			out.Response = &procv3.ProcessingResponse_RequestHeaders{RequestHeaders: &procv3.HeadersResponse{}}
		case *procv3.ProcessingRequest_RequestBody:
			out.Response = &procv3.ProcessingResponse_RequestBody{RequestBody: &procv3.BodyResponse{}}
		case *procv3.ProcessingRequest_ResponseHeaders:
			out.Response = &procv3.ProcessingResponse_ResponseHeaders{ResponseHeaders: &procv3.HeadersResponse{}}
		case *procv3.ProcessingRequest_ResponseBody:
			echo := &procv3.StreamedBodyResponse{Body: part.ResponseBody.GetBody(), EndOfStream: part.ResponseBody.GetEndOfStream()}
			out.Response = &procv3.ProcessingResponse_ResponseBody{ResponseBody: &procv3.BodyResponse{Response: &procv3.CommonResponse{
				BodyMutation: &procv3.BodyMutation{Mutation: &procv3.BodyMutation_StreamedResponse{StreamedResponse: echo}},
			}}}
		}
		if err := stream.Send(out); err != nil {
			return err
		}
	}
}
