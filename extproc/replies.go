package extproc

import (
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"mcplimit/engine/exchange"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
)

// MetadataNamespace is where refusals are left for Envoy's access log.
const MetadataNamespace = "mcplimit"

// reply answers the message of the given kind. common may be nil for no change.
func reply(kind protowire.Number, common *procv3.CommonResponse) *procv3.ProcessingResponse {
	r := &procv3.ProcessingResponse{}
	switch kind {
	case requestHeaders:
		r.Response = &procv3.ProcessingResponse_RequestHeaders{RequestHeaders: &procv3.HeadersResponse{Response: common}}
	case responseHeaders:
		r.Response = &procv3.ProcessingResponse_ResponseHeaders{ResponseHeaders: &procv3.HeadersResponse{Response: common}}
	case requestBody:
		r.Response = &procv3.ProcessingResponse_RequestBody{RequestBody: &procv3.BodyResponse{Response: common}}
	case responseBody:
		r.Response = &procv3.ProcessingResponse_ResponseBody{ResponseBody: &procv3.BodyResponse{Response: common}}
	case requestTrailers:
		r.Response = &procv3.ProcessingResponse_RequestTrailers{RequestTrailers: &procv3.TrailersResponse{}}
	default:
		r.Response = &procv3.ProcessingResponse_ResponseTrailers{ResponseTrailers: &procv3.TrailersResponse{}}
	}
	return r
}

// encoded is a reply in its wire form.
type encoded mem.BufferSlice

func encode(r *procv3.ProcessingResponse) *encoded {
	bytes, err := proto.Marshal(r)
	if err != nil {
		panic(err) // only constant replies are encoded here
	}
	return &encoded{mem.SliceBuffer(bytes)}
}

// The replies that most calls get, encoded once.
var (
	unchanged = func() (byKind [responseTrailers + 1]*encoded) {
		for kind := requestHeaders; kind <= responseTrailers; kind++ {
			byKind[kind] = encode(reply(kind, nil))
		}
		return byKind
	}()
	uncompressed = encode(reply(requestBody, withHeaders(&exchange.Step{Headers: exchange.Uncompressed})))
)

func mutation(status int, headers mcp.Headers) *procv3.HeaderMutation {
	if status != 0 {
		headers = append(mcp.Headers{{Name: ":status", Value: strconv.Itoa(status)}}, headers...)
	}
	if len(headers) == 0 {
		return nil
	}
	m := &procv3.HeaderMutation{}
	for _, h := range headers {
		if h.Value == "" {
			m.RemoveHeaders = append(m.RemoveHeaders, h.Name)
			continue
		}
		m.SetHeaders = append(m.SetHeaders, &corev3.HeaderValueOption{
			Header:       &corev3.HeaderValue{Key: h.Name, RawValue: rawjson.Bytes(h.Value)},
			AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
		})
	}
	return m
}

// withHeaders changes only headers.
func withHeaders(step *exchange.Step) *procv3.CommonResponse {
	if m := mutation(step.Status, step.Headers); m != nil {
		return &procv3.CommonResponse{HeaderMutation: m}
	}
	return nil
}

// withBody replaces a body, or one chunk of it.
func withBody(body string) *procv3.CommonResponse {
	if body == "" {
		return &procv3.CommonResponse{BodyMutation: &procv3.BodyMutation{Mutation: &procv3.BodyMutation_ClearBody{ClearBody: true}}}
	}
	return &procv3.CommonResponse{BodyMutation: &procv3.BodyMutation{Mutation: &procv3.BodyMutation_Body{Body: rawjson.Bytes(body)}}}
}

// withWhole replaces a buffered body. Envoy keeps its Content-Length, and fails if that is wrong.
func withWhole(step *exchange.Step) *procv3.CommonResponse {
	common := withBody(step.Body)
	common.HeaderMutation = mutation(step.Status, append(step.Headers, mcp.Header{Name: "content-length", Value: strconv.Itoa(len(step.Body))}))
	return common
}

func streamed(chunk string, end bool) *procv3.CommonResponse {
	return &procv3.CommonResponse{BodyMutation: &procv3.BodyMutation{Mutation: &procv3.BodyMutation_StreamedResponse{
		StreamedResponse: &procv3.StreamedBodyResponse{Body: rawjson.Bytes(chunk), EndOfStream: end},
	}}}
}

// The field numbers that are written. TestBodiesAreWrittenAsGenerated holds them to Envoy's.
const (
	replyOffset                  = 1    // a ProcessingResponse's are that much below a ProcessingRequest's
	commonResponse               = 1    // HeadersResponse, BodyResponse
	commonStatus, commonMutation = 1, 3 // CommonResponse
	mutationBody, mutationStream = 1, 3 // BodyMutation
)

// encodeBody encodes a reply that is only a body, without copying that: a chunk
// of a stream or, in answer to headers, the whole of what follows them.
func encodeBody(kind protowire.Number, body string, end bool) *encoded {
	// Each message ends with the one inside it, so its fields are put in front from the inside out.
	const room = 48
	head, at := make([]byte, room), room
	var scratch [16]byte
	prepend := func(field []byte) { at -= copy(head[at-len(field):], field) }
	enclose := func(number protowire.Number) {
		prepend(protowire.AppendVarint(protowire.AppendTag(scratch[:0], number, protowire.BytesType), uint64(room-at+len(body)))) //nolint:gosec // a length
	}
	setOne := func(number protowire.Number) {
		prepend(append(protowire.AppendTag(scratch[:0], number, protowire.VarintType), 1))
	}
	if kind == responseHeaders {
		enclose(mutationBody)
		enclose(commonMutation)
		setOne(commonStatus) // CONTINUE_AND_REPLACE
	} else {
		if enclose(bodyBytes); end {
			setOne(bodyEnd)
		}
		enclose(mutationStream)
		enclose(commonMutation)
	}
	enclose(commonResponse)
	enclose(kind - replyOffset)
	return &encoded{mem.SliceBuffer(head[at:]), mem.SliceBuffer(rawjson.Bytes(body))}
}

func immediate(step *exchange.Step) *procv3.ProcessingResponse {
	r := &procv3.ImmediateResponse{
		Status:  &typev3.HttpStatus{Code: typev3.StatusCode(step.Status)}, //nolint:gosec // an HTTP status
		Headers: mutation(0, step.Headers), Body: rawjson.Bytes(step.Body), Details: "mcplimit",
	}
	if step.Refusal != nil {
		r.Details += ":" + step.Refusal.Rule
	}
	return &procv3.ProcessingResponse{Response: &procv3.ProcessingResponse_ImmediateResponse{ImmediateResponse: r}}
}

// metadata describes a refusal. Envoy merges it into any that came earlier, whose wait must then be taken back.
func metadata(policy string, f *refusal.Facts, earlier bool) *structpb.Struct {
	fields := map[string]*structpb.Value{
		"policy": structpb.NewStringValue(policy),
		"rule":   structpb.NewStringValue(f.Rule),
		"kind":   structpb.NewStringValue(f.Kind),
		"status": structpb.NewNumberValue(float64(f.Status)),
		"shadow": structpb.NewBoolValue(f.Shadow),
	}
	if f.Tool != "" {
		fields["tool"] = structpb.NewStringValue(rawjson.Clip(f.Tool))
	}
	if f.Wait > 0 {
		fields["retry_after"] = structpb.NewNumberValue(float64(refusal.Seconds(f.Wait)))
	} else if earlier {
		fields["retry_after"] = structpb.NewNullValue()
	}
	return &structpb.Struct{Fields: map[string]*structpb.Value{MetadataNamespace: structpb.NewStructValue(&structpb.Struct{Fields: fields})}}
}
