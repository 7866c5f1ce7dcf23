package capture

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
)

// releasedLines was written by the first release, behind Envoy. Never write it again.
const releasedLines = "testdata/format-1.jsonl"

func TestReleasedLinesOpenWhole(t *testing.T) {
	quiet := func(int64, int64) {}
	index, err := Scan(t.Context(), []string{releasedLines}, quiet)
	if err != nil {
		t.Fatal(err)
	}
	var got []Line
	damage, err := index.Read(t.Context(), "shop", func(l *Line) { got = append(got, *l) }, quiet)
	if err != nil || damage.Lines > 0 {
		t.Fatal(damage, err)
	}

	text, err := os.ReadFile(releasedLines)
	if err != nil {
		t.Fatal(err)
	}
	var want []Line
	for raw := range strings.Lines(string(text)) {
		want = append(want, documented(gjson.Parse(raw)))
	}
	if diff := cmp.Diff(want, got); diff != "" || len(got) != 16 {
		t.Errorf("%d lines: %s", len(got), diff)
	}
}

// documented reads a line as the first release's manual describes it.
func documented(line gjson.Result) Line {
	milliseconds := func(name string) time.Duration {
		d, _ := time.ParseDuration(fmt.Sprint(line.Get(name).Float(), "ms"))
		return d
	}
	l := Line{
		Time: line.Get("time").Time(), Duration: milliseconds("duration_ms"),
		Wait: milliseconds("wait_ms"), Admitted: line.Get("wait_ms").Exists(),
		Policy: line.Get("policy").Str, Tool: line.Get("tool").Str,
		Decision: line.Get("decision").Str, Rule: line.Get("rule").Str, Selective: line.Get("selective").Bool(),
		Identities: line.Get("identities").Raw, Values: line.Get("values").Raw, Sources: line.Get("sources").Raw,
		Failed: line.Get("result_failed").Bool(), Unfinished: line.Get("result_unfinished").Bool(),
		BodySize: int(line.Get("body_size").Int()), ArgumentsSize: int(line.Get("arguments_size").Int()),
		ResultSize: int(line.Get("result_size").Int()), SentSize: int(line.Get("sent_size").Int()),
	}
	if !line.Get("arguments_truncated").Exists() {
		l.Arguments = line.Get("arguments").Raw
	}
	if line.Get("result_truncated").Exists() {
		l.ResultStart = line.Get("result").Str
	} else {
		l.Result = line.Get("result").Raw
	}
	return l
}
