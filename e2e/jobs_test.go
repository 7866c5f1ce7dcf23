package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// job is what an official client does on one connection: it calls a tool, or reads a
// resource, or else lists the tools. It then calls read_more for as long as there is more.
type job struct {
	URL string `json:"url"`
	// ListFirst has it list the tools before, so that it validates results against their schemas.
	ListFirst bool            `json:"listFirst"`
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Resource  string          `json:"resource,omitempty"`
	// Seconds is how long it waits, once it has connected.
	Seconds float64 `json:"seconds"`
}

// do does all the jobs at once. For each it returns an array of what the client
// handed over, in which a failure is {"thrown": "..."}.
func (s sdk) do(t *testing.T, jobs ...job) []gjson.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 8*patience)
	defer cancel()
	if s.language == "go" {
		results := make([]gjson.Result, len(jobs))
		var running sync.WaitGroup
		for i, j := range jobs {
			running.Go(func() { results[i] = gjson.Parse(rawjson.Array(s.doInGo(ctx, j))) })
		}
		running.Wait()
		return results
	}
	cmd := node(ctx, "clients/jobs.ts", s.major, s.era)
	if s.language == "py" {
		cmd = python(ctx, s.major, "-B", "clients/jobs.py", s.major, s.era)
	}
	input, err := json.Marshal(jobs)
	must(t, err)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	out, err := cmd.Output()
	results := gjson.ParseBytes(out).Array()
	if err != nil || len(results) != len(jobs) {
		t.Fatalf("%s failed (has make tools run?): %v\n%s\n%s", s, err, tail(string(out)), tail(stderr.String()))
	}
	return results
}

func (s sdk) doInGo(ctx context.Context, j job) (results []string) {
	thrown := func(err error) []string { return append(results, `{"thrown":`+rawjson.Quote(err.Error())+`}`) }
	options := &mcp.ClientSessionOptions{}
	if s.era == "legacy" {
		options.ProtocolVersion = "2025-11-25"
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: j.URL}, options)
	if err != nil {
		return thrown(err)
	}
	defer session.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(j.Seconds*float64(time.Second)))
	defer cancel()
	result, err := j.begin(ctx, session)
	for ; err == nil; result, err = j.begin(ctx, session) {
		encoded, err := json.Marshal(result)
		if err != nil {
			return thrown(err)
		}
		results = append(results, string(encoded))
		cursor := gjson.GetBytes(encoded, "_meta.mcplimit/more.cursor")
		if !cursor.Exists() {
			return results
		}
		j = job{Tool: "read_more", Arguments: json.RawMessage(`{"cursor":` + cursor.Raw + `}`)}
	}
	return thrown(err)
}

func (j job) begin(ctx context.Context, session *mcp.ClientSession) (mcp.Result, error) {
	if j.ListFirst {
		_, err := session.ListTools(ctx, nil)
		if err != nil {
			return nil, err
		}
	}
	switch {
	case j.Tool != "":
		return session.CallTool(ctx, &mcp.CallToolParams{Name: j.Tool, Arguments: j.Arguments})
	case j.Resource != "":
		return session.ReadResource(ctx, &mcp.ReadResourceParams{URI: j.Resource})
	}
	return session.ListTools(ctx, nil)
}
