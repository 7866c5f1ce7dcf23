package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// This file has a server bend the protocol in its replies, and asks the official clients what they made of them.

var (
	bendSeed  = flag.Uint64("bends.seed", 1, "the seed of the bent replies")
	bendCount = flag.Int("bends.count", 30, "how many bent replies each client gets")
)

// bend is the way in which one reply is written. The zero value is a well-formed event.
type bend struct {
	status      int
	contentType string // Several are separated by a line feed.
	framing     string // The message takes the place of %s.
	id          string // The request's id takes the place of %s.
	// beside is written beside the result, and within is written in it.
	beside, within string
	// resumed replies come on a GET, after the POST's stream has ended.
	resumed bool
	// open replies are followed by silence, instead of the end of the body.
	open bool
	// chunk is how many bytes are flushed at a time, if not 0.
	chunk int
}

const (
	eventFraming = "event: message\ndata: %s\n\n"
	inUTF16      = "text/event-stream; charset=utf-16le"
	inUTF7       = "text/event-stream; charset=utf-7"
)

var (
	bentStatuses  = []int{201, 202, 206, 300, 400, 500}
	bentJSONTypes = []string{
		"Application/JSON", "application/json; charset=utf-16", "application/json; stream=text/event-stream",
		"application/json-rpc", "application/json\ntext/event-stream", "text/event-stream", "text/plain", "none",
	}
	bentEventTypes = []string{
		"Text/Event-Stream", "text/event-stream; charset=ISO-8859-1", inUTF16, inUTF7, "text/event-stream; x=json",
		"text/event-stream\napplication/json", "application/json", "text/plain", "none",
	}
	bentJSON   = []string{"\uFEFF%s", "\r\n %s\n", "[%s]", "\uFEFF[%s]", "%s\n{}", "%s trailing", "{}\ndata: %s\n\n"}
	bentEvents = []string{
		"data:%s\n\n", "data: %s", "data: %s\n", "data: %s\r\n\r\n", "data: %s\r\r", "\uFEFFdata: %s\n\n",
		"data: [%s]\n\n", "event: other\ndata: %s\n\n", "data: \ndata: %s\ndata: \n\n", "data: \u00a0%s\u0085\n\n",
		"data: %s {}\n\n", ": ping\n\n\ndata: %s\nid: 9\n\n", "{x\ndata: %s\n\n", "data: \uFEFF%s\n\n",
	}
	bentIDs    = []string{`"%s"`, "%s.0", "%se0", `" %s"`, `"0x%s"`, "null", `%s,"id":%s`, `77,"id":%s`}
	bentBeside = []string{
		`"error":null,`, `"method":null,`, `"method":"",`, `"params":null,`, `"method":"notifications/message",`,
		`"result":null,`, `"result":{},`, `"Result":{},`, `"error":{"code":1,"message":"no"},`,
	}
	bentWithin = []string{
		`"isError":null,`, `"structuredContent":null,`, `"structuredContent":{},`, `"content":[],`, `"tools":null,`,
		`"task":null,`, `"task":{"taskId":"t"},`, `"taskId":"t","result":{},`, `"requestState":"s",`,
		`"inputRequests":null,`, `"nextCursor":null,`, `"_meta":null,`, `"n":NaN,`,
	}
)

// randomBend bends a few things at once, since clients take few replies that are wrong in every way.
func randomBend(random *rand.Rand, canResume bool) bend {
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	b := bend{resumed: canResume && random.IntN(4) == 0, chunk: random.IntN(2) * (1 + random.IntN(3000))}
	types, framings := bentEventTypes, bentEvents
	if !b.resumed && random.IntN(2) == 0 {
		b.contentType, b.framing = "application/json", "%s"
		types, framings = bentJSONTypes, bentJSON
	}
	for range 1 + random.IntN(2) {
		switch random.IntN(11) {
		case 0:
			b.status = bentStatuses[random.IntN(len(bentStatuses))]
		case 1, 2:
			b.contentType = pick(types)
		case 3, 4:
			b.framing = pick(framings)
		case 5, 6:
			b.id = pick(bentIDs)
		case 7, 8:
			b.beside = pick(bentBeside)
		default:
			b.within = pick(bentWithin)
		}
	}
	return b
}

// body returns the reply to a request. members are those of its result.
func (b bend) body(id, members string) string {
	result := `{` + b.within + `"resultType":"complete",` + members + `}`
	id = strings.ReplaceAll(cmp.Or(b.id, "%s"), "%s", id)
	message := `{"jsonrpc":"2.0",` + b.beside + `"result":` + result + `,"id":` + id + `}`
	body := strings.Replace(cmp.Or(b.framing, eventFraming), "%s", message, 1)
	switch b.contentType {
	case inUTF16:
		return strings.Join(strings.Split(body, ""), "\x00") + "\x00"
	case inUTF7:
		return strings.ReplaceAll(body, "data:", "+AGQ-ata:")
	}
	return body
}

func (b bend) write(w http.ResponseWriter, r *http.Request, id, members string) {
	w.Header()["Content-Type"] = strings.Split(cmp.Or(b.contentType, "text/event-stream"), "\n")
	if b.contentType == "none" {
		w.Header()["Content-Type"] = nil
	}
	w.WriteHeader(cmp.Or(b.status, http.StatusOK))
	body := []byte(b.body(id, members))
	for chunk := range slices.Chunk(body, cmp.Or(b.chunk, len(body))) {
		_, _ = w.Write(chunk)
		_ = http.NewResponseController(w).Flush()
	}
	if b.open {
		<-r.Context().Done()
	}
}

// bendingServer leaves the handshake to the Go SDK. It answers lists and calls
// itself, in the way that the URL's query picks.
type bendingServer struct {
	handshake http.Handler
	mu        sync.Mutex
	bends     []bend
}

const (
	// Each of these would show in what a client hands over if a limit had not been applied.
	hiddenTool = "forbidden_tool"
	overBudget = "over the budget. "

	bendsPolicy = `
endpoints: [/mcp]
catalog: {max_name: 10}
rules: [{name: results, result: 1MB, overrides: [{tools: [large, small], result: 1000}]}]`
)

// resultMembers has what the server answers: to a list under "", and to a call under its tool.
var resultMembers = map[string]string{
	"": `"ttlMs":0,"cacheScope":"public","tools":[{"name":"shown","inputSchema":{"type":"object"}},` +
		`{"name":"` + hiddenTool + `","inputSchema":{"type":"object"}}]`,
	"small": `"content":[{"type":"text","text":"small enough"}]`,
	"large": `"content":[{"type":"text","text":"` + strings.Repeat(overBudget, 300) + `"}]`,
}

func newBendingServer(era string) *bendingServer {
	options := &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}}
	server := mcp.NewServer(&mcp.Implementation{Name: "bending", Version: "1"}, options)
	transport := &mcp.StreamableHTTPOptions{Stateless: era == "modern"}
	return &bendingServer{handshake: mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, transport)}
}

// job returns a job that calls a tool, or lists them if that is "", and gets a bent reply.
func (s *bendingServer) job(r *rig, b bend, tool string, seconds float64) job {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bends = append(s.bends, b)
	url := fmt.Sprintf("http://%s/mcp?bend=%d&tool=%s", r.envoy.Addr, len(s.bends)-1, tool)
	return job{URL: url, Tool: tool, Arguments: json.RawMessage("{}"), Seconds: seconds}
}

func (s *bendingServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	index, _ := strconv.Atoi(r.URL.Query().Get("bend"))
	s.mu.Lock()
	b := s.bends[index]
	s.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	request := gjson.ParseBytes(body)
	id, method, tool := request.Get("id").Raw, request.Get("method").Str, r.URL.Query().Get("tool")
	resumedID := r.Header.Get("Last-Event-ID")
	switch {
	case strings.HasPrefix(resumedID, "after-"):
		b.write(w, r, strings.TrimPrefix(resumedID, "after-"), resultMembers[tool])
	case r.Method == http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case method == "tools/list" && tool != "": // The Python clients list the tools after a call.
		bend{}.write(w, r, id, resultMembers[""])
	case !strings.HasPrefix(method, "tools/"):
		r.Body = io.NopCloser(bytes.NewReader(body))
		s.handshake.ServeHTTP(w, r)
	case b.resumed:
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = fmt.Fprintf(w, "id: after-%s\nretry: 1\ndata: \n\n", id)
	default:
		b.write(w, r, id, resultMembers[tool])
	}
}

func TestNoBentReplyTakesAnOfficialClientPastALimit(t *testing.T) {
	t.Parallel()
	for i, s := range sdks {
		t.Run(s.String(), func(t *testing.T) {
			server := newBendingServer(s.era)
			r := start(t, setup{policy: bendsPolicy, upstream: serve(t, server)})
			random := rand.New(rand.NewPCG(*bendSeed, uint64(i))) //nolint:gosec // The draws must be the same on every run.
			var jobs []job
			for range *bendCount {
				// Clients hang on much of this. One that gives up too soon makes the test weaker, but never fails it.
				tool := []string{"", "large"}[random.IntN(2)]
				jobs = append(jobs, server.job(r, randomBend(random, s.era == "legacy"), tool, 3+float64(*bendCount)/10))
			}
			for j, got := range s.do(t, jobs...) {
				if strings.Contains(got.Get("#.tools").Raw, hiddenTool) || strings.Count(got.Get("#.content").Raw, overBudget) > 100 {
					t.Errorf("the reply %#v gave %.200s", server.bends[j], got.Raw)
				}
			}
		})
	}
}

func TestEveryOfficialClientGetsAReplyThatIsOnlyBadlyFramed(t *testing.T) {
	t.Parallel()
	bends := []bend{
		{framing: "%s"},
		{framing: "data: %s\n", open: true},
		{framing: "data: %s", open: true, chunk: 7},
	}
	wanted := map[string]string{"": `"shown"`, "small": "small enough", "large": "The call ran, but"}
	for _, s := range sdks {
		t.Run(s.String(), func(t *testing.T) {
			server := newBendingServer(s.era)
			r := start(t, setup{policy: bendsPolicy, upstream: serve(t, server)})
			var jobs []job
			for _, b := range bends {
				for tool := range wanted {
					jobs = append(jobs, server.job(r, b, tool, patience.Seconds()))
				}
			}
			for j, got := range s.do(t, jobs...) {
				if !strings.Contains(got.Raw, wanted[jobs[j].Tool]) || strings.Contains(got.Raw, hiddenTool) {
					t.Errorf("the reply %#v to %q gave %.300s", server.bends[j], jobs[j].Tool, got.Raw)
				}
			}
		})
	}
}
