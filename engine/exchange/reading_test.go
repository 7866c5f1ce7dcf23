package exchange

import (
	"runtime"
	"strings"
	"testing"

	"mcplimit/internal/mcp"
)

func TestAReplyThatClientsCouldReadDifferentlyGetsPastNoBudget(t *testing.T) {
	text := `"` + strings.Repeat("x", 400) + `"`
	small, large := `{"content":[]}`, `{"content":[{"type":"text","text":`+text+`}]}`
	replies := []string{
		`{"id":1,"result":` + small + `,"result":` + large + `}`,
		`{"id":1,"result":` + large + `,"r\u0065sult":` + small + `}`,
		`{"id":1,"result":` + small + `,"Result":` + large + `}`,
		`{"id":1,"result":` + large + `,"result":{"resultType":"input_required"}}`,
		`{"id":1,"result":{"structuredContent":` + text + `,"structuredContent":1}}`,
		`{"id":1,"result":{"content":[],"ſtructuredContent":` + text + `}}`,
		`{"id":1,"result":{"content":[{"text":"","text":` + text + `}]}}`,
		`{"id":1,"result":{"content":[{"text":"","type":"resource","resource":{"text":` + text + `}}]}}`,
		`{"id":1,"result":{"content":[{"resource":{"text":"","TEXT":` + text + `}}]}}`,
		`{"id":1,"result":{"requestState":"a","content":[{"text":"","text":` + text + `}]}}`,
		`{"id":1,"result":` + small + `} {"id":1,"result":` + large + `}`,
		`{"method":"m"} {"id":1,"result":` + large + `}`,
		`{"method":"m","id":1,"RESULT":` + large + `}`,
		`{"method":"notifications/tasks","params":{"taskId":"a","result":1,"result":` + large + `}}`,
		`{"method":"notifications/tasks","result":` + small + `,"params":{"taskId":"a","result":` + large + `}}`,
		`{"id":1,"result":{"taskId":"a","result":` + small + `,"result":` + large + `}}`,
		`{"id":1,"result":{"taskId":"a","content":[],"result":` + large + `}}`,
	}
	for _, options := range []string{"measure: copy", "measure: message", "measure: copy, shrink: {drop: a}"} {
		w := newWorld(t, `rules: [{name: r, result: 300, `+options+`}]`)
		for _, request := range []string{aCall, `{"id":1,"method":"tasks/result","params":{"taskId":"a"}}`} {
			for _, reply := range replies {
				for media, body := range map[string]string{mcp.JSON: reply, mcp.EventStream: "data: " + reply + "\n\n"} {
					if got, _ := w.exchange("/mcp", request, media, body); strings.Contains(got, "xxx") || !strings.Contains(got, "The call ran") {
						t.Errorf("with %s, %s became %s", options, strings.ReplaceAll(body, text, "…"), strings.ReplaceAll(got, text, "…"))
					}
				}
			}
		}
		const within = `{"id":1,"result":{},"result":{}}`
		if got, _ := w.exchange("/mcp", aCall, mcp.JSON, within); got != within {
			t.Errorf("with %s, a reply that is within the budget either way became %s", options, got)
		}
	}
}

func TestAnInterimResultCarriesNoImagePastABudget(t *testing.T) {
	w := newWorld(t, `rules: [{name: r, result: 300}]`)
	reply := `{"id":1,"result":{"requestState":"a","content":[{"type":"image","data":"` + strings.Repeat("x", 400) + `"}]}}`
	if got, _ := w.exchange("/mcp", aCall, mcp.JSON, reply); !strings.Contains(got, "The call ran") {
		t.Errorf("got %s", got)
	}
}

func TestALoneCRHidesNoResult(t *testing.T) {
	w := newWorld(t, `rules: [{name: r, result: 300}]`)
	text := `"` + strings.Repeat("x", 400) + `"`
	for _, stream := range []string{
		"data: {\"id\":1,\r\"result\":" + text + "}\n\n",
		"data:\r\r{\"id\":1,\"result\":" + text + "}\n\n",
		"data: {\"id\":1,\"result\":{\"a\" \r:" + text + ",\"b\"\ndata: :1}}\n\n",
	} {
		for i := range stream {
			if got, _ := w.exchange("/mcp", aCall, mcp.EventStream, stream[:i], stream[i:]); strings.Contains(got, "xxx") || !strings.Contains(got, "lone CR") {
				t.Fatalf("split at %d, %q became %q", i, stream, got)
			}
		}
	}
}

func TestAListThatClientsCouldReadDifferentlyShowsNoHiddenTool(t *testing.T) {
	w := newWorld(t, `rules: [{name: r, tools: hidden, require: {tool: a}}]`)
	for _, result := range []string{
		`{"tools":[]},"result":{"tools":[{"name":"hidden"}]}`, `{"tools":[],"tools":[{"name":"hidden"}]}`, `{"Tools":[{"name":"hidden"}]}`,
		`{"tools":[{"name":"a","name":"hidden"}]}`, `{"tools":[{"name":"hidden","name":"a"}]}`, `{"tools":[{"name":"a","Name":"hidden"}]}`,
	} {
		if got, _ := w.exchange("/mcp", aList, mcp.JSON, mcp.ResultMessage("1", result)); strings.Contains(got, "hidden") || !strings.Contains(got, "the key") {
			t.Errorf("%s became %s", result, got)
		}
	}
}

// Work that grows faster than its input nearly always copies, so it shows in the bytes that are allocated.
func TestTenTimesTheSizeAllocatesAboutTenTimesAsMuch(t *testing.T) {
	allocated := func(j job) uint64 {
		run := j.prepare(t)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		run()
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	large := awkwardJobs(10_000, 240)
	for i, j := range awkwardJobs(1000, 24) {
		if once, tenfold := allocated(j), allocated(large[i]); tenfold > 20*once {
			t.Errorf("%s: %d bytes, and at ten times the size %d", j.name, once, tenfold)
		}
	}
}
