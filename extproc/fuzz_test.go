package extproc

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
)

// FuzzCodec wants any bytes to be read without a crash, and any message that a
// protobuf encoder writes to be read as the generated code reads it. No encoder
// writes a singular field twice, so the input is encoded again for the comparison.
func FuzzCodec(f *testing.F) {
	const values = `{"payload":{"sub":"ann","org":{"id":[1,true,["x"],null]}},"b":{"sub":7.5,"org.id":"whole"}}`
	for _, text := range []string{
		`{"requestHeaders":{"endOfStream":true,"headers":{"headers":[{"key":"a","rawValue":"YQ=="},{"key":"b","value":"c"}]}},"observabilityMode":true,
		  "protocolConfig":{"requestBodyMode":"BUFFERED","responseBodyMode":"STREAMED"},"attributes":{"` + attributesNamespace + `":{"sub":"a"}},
		  "metadataContext":{"filterMetadata":{"` + identity.JWTNamespace + `":` + values + `}}}`,
		`{"responseHeaders":{},"metadataContext":{"filterMetadata":{"` + identity.JWTNamespace + `":` + strings.Replace(values, "payload", "c", 1) + `}}}`,
		`{"requestBody":{"body":"YQ==","endOfStream":true}}`, `{"responseBody":{"body":"YQ=="}}`, `{"requestTrailers":{}}`, `{"responseTrailers":{}}`,
	} {
		var request procv3.ProcessingRequest
		if err := protojson.Unmarshal([]byte(text), &request); err != nil {
			f.Fatal(err)
		}
		f.Add(marshalled(f, &request), "sub")
		f.Add(marshalled(f, &request), "org.id")
	}
	f.Fuzz(func(t *testing.T, bytes []byte, name string) {
		walked(bytes, name)
		var request procv3.ProcessingRequest
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(bytes, &request) == nil {
			const futureField = "\xfa\x07\x01x"
			same(t, generated(&request, name), walked(append([]byte(futureField), marshalled(t, &request)...), name))
		}
	})
}

func marshalled(tb testing.TB, request *procv3.ProcessingRequest) []byte {
	tb.Helper()
	bytes, err := proto.MarshalOptions{Deterministic: true}.Marshal(request)
	if err != nil {
		tb.Fatal(err)
	}
	return bytes
}

// reading is all that the filter takes from a message.
type reading struct {
	Kind                       int
	End, Observing, HasConfig  bool
	Request, Response          bodyMode
	Headers                    mcp.Headers
	Body                       string
	Attribute, Metadata, Claim []string
}

func walked(bytes []byte, name string) reading {
	var m message
	m.read(wire(bytes))
	p := proxy{raw: m.raw}
	r := reading{
		Kind: int(m.kind), Observing: m.observing, HasConfig: m.hasConfig,
		Attribute: p.Attribute(name), Metadata: p.Metadata(identity.JWTNamespace, []string{"b", name}), Claim: p.Claim(name),
	}
	r.Request, r.Response = m.modes()
	switch m.kind {
	case requestHeaders, responseHeaders:
		r.Headers, r.End = append(r.Headers, m.headers()...), m.headersEnd()
	case requestBody, responseBody:
		r.Body, r.End = m.body()
	}
	return r
}

func generated(q *procv3.ProcessingRequest, name string) reading {
	headers, body := cmp.Or(q.GetRequestHeaders(), q.GetResponseHeaders()), cmp.Or(q.GetRequestBody(), q.GetResponseBody())
	providers := q.GetMetadataContext().GetFilterMetadata()[identity.JWTNamespace].GetFields()
	r := reading{
		End: headers.GetEndOfStream() || body.GetEndOfStream(), Observing: q.GetObservabilityMode(), HasConfig: q.GetProtocolConfig() != nil,
		Request: q.GetProtocolConfig().GetRequestBodyMode(), Response: q.GetProtocolConfig().GetResponseBodyMode(), Body: string(body.GetBody()),
		Attribute: spelled(q.GetAttributes()[attributesNamespace].GetFields()[name]), Metadata: spelled(within(providers["b"], name)),
	}
	if m := q.ProtoReflect(); q.GetRequest() != nil {
		r.Kind = int(m.WhichOneof(m.Descriptor().Oneofs().ByName("request")).Number())
	}
	for _, h := range headers.GetHeaders().GetHeaders() {
		r.Headers = append(r.Headers, mcp.Header{Name: h.GetKey(), Value: cmp.Or(string(h.GetRawValue()), h.GetValue())})
	}
	order := slices.Sorted(maps.Keys(providers))
	if providers["payload"].GetKind() != nil {
		order = []string{"payload"}
	}
	for _, provider := range order {
		value := within(providers[provider], name)
		if value.GetKind() == nil {
			value = within(providers[provider], strings.Split(name, ".")...)
		}
		if r.Claim = spelled(value); r.Claim != nil {
			break
		}
	}
	return r
}

func within(value *structpb.Value, path ...string) *structpb.Value {
	for _, key := range path {
		value = value.GetStructValue().GetFields()[key]
	}
	return value
}

func spelled(value *structpb.Value) (all []string) {
	switch kind := value.GetKind().(type) {
	case *structpb.Value_StringValue:
		return []string{kind.StringValue}
	case *structpb.Value_NumberValue:
		return []string{strconv.FormatFloat(kind.NumberValue, 'f', -1, 64)}
	case *structpb.Value_BoolValue:
		return []string{strconv.FormatBool(kind.BoolValue)}
	}
	for _, element := range value.GetListValue().GetValues() {
		all = append(all, spelled(element)...)
	}
	return all
}
