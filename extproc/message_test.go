package extproc

import (
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
)

func read(t *testing.T, request *procv3.ProcessingRequest) (m message) {
	t.Helper()
	bytes, err := proto.Marshal(request)
	if err != nil {
		t.Fatal(err)
	}
	for cut := range bytes { // a damaged message must not be read past its end
		m.read(wire(bytes[:cut]))
		m.headers()
	}
	m.read(wire(bytes))
	return m
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMessagesReadAsGenerated(t *testing.T) {
	object := func(json string) map[string]*structpb.Struct {
		s := &structpb.Struct{}
		if err := protojson.Unmarshal([]byte(json), s); err != nil {
			t.Fatal(err)
		}
		return map[string]*structpb.Struct{identity.JWTNamespace: s, attributesNamespace: s}
	}
	values := object(`{"n": 1e21, "b": {"sub": "second"}, "a": {"sub": "first", "org": {"id": [0, false, "x", null, {}]}, "x.y": "whole", "x": {"y": "split"}}}`)
	m := read(t, &procv3.ProcessingRequest{
		Request: &procv3.ProcessingRequest_RequestHeaders{RequestHeaders: &procv3.HttpHeaders{EndOfStream: true, Headers: &corev3.HeaderMap{
			Headers: []*corev3.HeaderValue{{Key: "a", RawValue: []byte("raw")}, {Key: "b", Value: "text"}, {Key: "c"}},
		}}},
		MetadataContext: &corev3.Metadata{FilterMetadata: values}, Attributes: values, ObservabilityMode: true,
		ProtocolConfig: &procv3.ProtocolConfiguration{RequestBodyMode: filterv3.ProcessingMode_BUFFERED, ResponseBodyMode: filterv3.ProcessingMode_STREAMED},
	})
	request, response := m.modes()
	p := proxy{m.raw}
	same(t, []bool{true, true, true, true, true, true}, []bool{m.kind == requestHeaders, m.headersEnd(), m.observing, m.hasConfig, request == buffered, response == lockstep})
	same(t, mcp.Headers{{Name: "a", Value: "raw"}, {Name: "b", Value: "text"}, {Name: "c"}}, m.headers())
	same(t, [][]string{{identity.FormatNumber(1e21)}, {"second"}, {"first"}, {"0", "false", "x"}, {"whole"}, nil},
		[][]string{p.Attribute("n"), p.Metadata(identity.JWTNamespace, []string{"b", "sub"}), p.Claim("sub"), p.Claim("org.id"), p.Claim("x.y"), p.Claim("org")})

	body := &procv3.HttpBody{Body: []byte("chunk"), EndOfStream: true}
	for kind, r := range []*procv3.ProcessingRequest{
		responseHeaders:  {Request: &procv3.ProcessingRequest_ResponseHeaders{ResponseHeaders: &procv3.HttpHeaders{}}},
		requestBody:      {Request: &procv3.ProcessingRequest_RequestBody{RequestBody: body}},
		responseBody:     {Request: &procv3.ProcessingRequest_ResponseBody{ResponseBody: body}},
		requestTrailers:  {Request: &procv3.ProcessingRequest_RequestTrailers{RequestTrailers: &procv3.HttpTrailers{}}},
		responseTrailers: {Request: &procv3.ProcessingRequest_ResponseTrailers{ResponseTrailers: &procv3.HttpTrailers{}}},
	} {
		if r != nil {
			m = read(t, r)
			same(t, kind, int(m.kind))
		}
	}
}

func TestARepeatedEndIsIgnored(t *testing.T) {
	m := read(t, &procv3.ProcessingRequest{Request: &procv3.ProcessingRequest_RequestBody{RequestBody: &procv3.HttpBody{Body: []byte("last"), EndOfStream: true}}})
	s := side{mode: duplex}
	first, ok := s.chunk(&m)
	if _, again := s.chunk(&m); first != "last" || !ok || !s.ended || again {
		t.Errorf("got %q, %v, then %v", first, ok, again)
	}
}
