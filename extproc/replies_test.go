package extproc

import (
	"strings"
	"testing"

	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

func TestBodiesAreWrittenAsGenerated(t *testing.T) {
	check := func(kind protowire.Number, body string, end bool, common *procv3.CommonResponse) {
		var got procv3.ProcessingResponse
		if err := proto.Unmarshal(mem.BufferSlice(*encodeBody(kind, body, end)).Materialize(), &got); err != nil || !proto.Equal(&got, reply(kind, common)) {
			t.Errorf("kind %d, %d bytes, end %v: got %.200v, %v", kind, len(body), end, &got, err)
		}
	}
	for _, size := range []int{0, 1, 120, 127, 128, 16380, chunkSize, 3 << 20} {
		body := strings.Repeat("x", size)
		for _, end := range []bool{false, true} {
			check(requestBody, body, end, streamed(body, end))
			check(responseBody, body, end, streamed(body, end))
		}
		if whole := withBody(body); size > 0 {
			whole.Status = procv3.CommonResponse_CONTINUE_AND_REPLACE
			check(responseHeaders, body, true, whole)
		}
	}
}
