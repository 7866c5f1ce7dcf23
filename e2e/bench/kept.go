package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// fitted is the rule for any server.
const fitted = "rules: [{name: r, result: 20000 tokens, shrink: auto}]"

// brieflyKept makes room for every result of a run, so that each is encrypted and stored.
const brieflyKept = "more: {keep: 200ms}\n"

// readParts prints the filter's CPU for a part, which should not depend on the size of the result.
func (b *bench) readParts(ctx context.Context, j *job) error {
	return b.with(ctx, j, setup{rules: fitted}, func(st *stack) error {
		const parts = 100
		cursor, err := cursorAfter(ctx, st, "search", "{}")
		before := st.cpu()
		for i := 0; i < parts && err == nil; i++ {
			_, err = cursorAfter(ctx, st, "read_more", `{"cursor":"`+cursor+`"}`)
		}
		milliseconds := float64(st.cpu().filter-before.filter) / parts / 1000
		fmt.Printf("| CPU for a part of 20,000 tokens from a %s result | %.1f ms | the same at any size |\n",
			j.name, milliseconds)
		return err
	})
}

// cursorAfter calls a tool, and returns the cursor for what follows its result.
func cursorAfter(ctx context.Context, st *stack, tool, arguments string) (string, error) {
	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call",` +
		`"params":{"name":"` + tool + `","arguments":` + arguments + `}}`
	url := "http://" + st.envoy.Addr + "/mcp"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(call))
	if err != nil {
		return "", err
	}
	request.Header = http.Header{"X-User": {"reader"}, "X-Id": {"1"}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	cursor := gjson.GetBytes(body, "result._meta.mcplimit/more.cursor").Str
	if cursor == "" {
		return "", errors.Join(err, fmt.Errorf("want a cursor, got %s %.300s", response.Status, body))
	}
	return cursor, nil
}

// keepInALoop prints what one caller can take by asking for large results again and again.
// Another must still find room.
func (b *bench) keepInALoop(ctx context.Context, j *job, kind storeKind) error {
	return b.with(ctx, j, setup{rules: fitted, store: kind}, func(st *stack) error {
		const calls = 60
		_, loadErr := (&load{job: j, addr: st.envoy.Addr, want: "Shortened", callers: 1, calls: calls}).run(ctx)
		what, measured := "in the process", fmt.Sprintf("%.0f MiB at the peak", st.peakMiB())
		var infoErr error
		if kind == shared {
			var info string
			info, infoErr = st.ask(ctx, "INFO", "memory")
			what = "in Valkey"
			measured += fmt.Sprintf("; Valkey has %d MiB", numberAfter(info, "used_memory:")>>20)
		}
		fmt.Printf("| One caller keeps %d results of %s %s | %s | 128 MiB kept |\n", calls, j.name, what, measured)
		_, otherErr := cursorAfter(ctx, st, "search", "{}")
		return errors.Join(loadErr, infoErr, otherErr)
	})
}

// kept prints what kept results cost.
func (b *bench) kept(ctx context.Context) error {
	fmt.Println("\n| Kept results | Measured | Goal |\n|---|---|---|")
	large := &job{name: "10 MB", result: page(8200, 550), connections: 2}
	return errors.Join(
		b.readParts(ctx, &job{name: "600 KB", result: page(492, 550)}),
		b.readParts(ctx, large),
		b.keepInALoop(ctx, large, onDisk),
		b.keepInALoop(ctx, large, shared),
	)
}
