package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"
)

// memory prints what the filter and the store take, with default flags.
func (b *bench) memory(ctx context.Context) error {
	fmt.Println("\n| Memory and start-up | Measured | Goal |\n|---|---|---|")
	small, huge := &job{result: page(4, 100), connections: 32}, page(33_000, 550)
	hourly := strings.ReplaceAll(threeRates, "minute", "hour")
	return errors.Join(
		b.with(ctx, new(streams), setup{rules: everyKind}, func(st *stack) error { return holdStreams(ctx, st) }),
		b.with(ctx, small, setup{rules: hourly}, func(st *stack) error {
			const callers = 150_000
			_, err := (&load{job: small, addr: st.envoy.Addr, want: passed, callers: callers, calls: callers, duration: 5 * time.Minute}).run(ctx)
			fmt.Printf("| Peak with 150,000 callers under three rates | %.0f MiB | 200 MiB |\n", st.peakMiB())
			return err
		}),
		b.with(ctx, small, setup{rules: "rules: [{name: r, per: [user], rate: 9/minute}]", callers: 1_000_000}, func(st *stack) error {
			fmt.Printf("| Start with 1,000,000 stored counters | %.1f s; %.0f bytes resident for each | 3 s; 400 bytes |\n", st.startUp.Seconds(), st.peakMiB()*(1<<20)/1e6)
			return nil
		}),
		b.with(ctx, small, setup{rules: hourly, store: shared}, func(st *stack) error { return storeBytes(ctx, st, small, 20_000, 20_000, "one call") }),
		b.with(ctx, small, setup{rules: strings.ReplaceAll(threeRates, "/minute", "/10s"), store: shared}, func(st *stack) error {
			return storeBytes(ctx, st, small, 200, 0, "calls all through the span")
		}),
		b.refuseHuge(ctx, &job{name: "JSON", result: huge, connections: 4}),
		b.refuseHuge(ctx, &job{name: "SSE", result: huge, sse: true, connections: 4}),
	)
}

func (b *bench) with(ctx context.Context, server http.Handler, s setup, do func(*stack) error) error {
	upstream := httptest.NewServer(server)
	defer upstream.Close()
	defer upstream.CloseClientConnections()
	st, err := b.start(ctx, &job{}, &s, upstream.Listener.Addr().String())
	if err != nil {
		return err
	}
	defer st.stop()
	return do(st)
}

func (b *bench) refuseHuge(ctx context.Context, j *job) error {
	return b.with(ctx, j, setup{rules: "rules: [{name: r, result: 64KiB, measure: copy}]"}, func(st *stack) error {
		_, err := (&load{job: j, addr: st.envoy.Addr, want: "mcplimit/refusal", duration: b.duration}).run(ctx)
		fmt.Printf("| Peak with four 40 MB %s results at once, under a 64 KiB budget | %.0f MiB | 100 MiB |\n", j.name, st.peakMiB())
		return err
	})
}

// storeBytes makes calls for 11 s, or that many if calls is not 0, and prints how the shared store has grown.
func storeBytes(ctx context.Context, st *stack, j *job, callers, calls int, what string) error {
	l := &load{job: j, addr: st.envoy.Addr, want: passed, callers: callers, calls: calls, duration: 11 * time.Second}
	if calls > 0 {
		l.duration = time.Minute
	}
	_, loadErr := l.run(ctx)
	full, fullErr := st.ask(ctx, "INFO", "memory")
	_, flushErr := st.ask(ctx, "FLUSHALL", "SYNC")
	empty, emptyErr := st.ask(ctx, "INFO", "memory")
	fmt.Printf("| Valkey, for a caller under three rates with %s | %d bytes | |\n", what, (numberAfter(full, "used_memory:")-numberAfter(empty, "used_memory:"))/int64(callers))
	return errors.Join(loadErr, fullErr, flushErr, emptyErr)
}

// streams is a server whose calls report progress, and never end.
type streams struct{}

const progress = "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\"}\n\n"

func (*streams) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, progress)
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

// holdStreams opens calls that each hold a slot, over HTTP/2 to spare file descriptors.
func holdStreams(ctx context.Context, st *stack) error {
	ctx, disconnect := context.WithTimeout(ctx, 50*time.Second) // within the policy's time limit
	defer disconnect()
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	var atThousand float64
	for n := 1; n <= 10_000; n++ {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+st.envoy.Addr+"/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search"}}`))
		if err != nil {
			return err
		}
		request.Header = http.Header{"X-User": {strconv.Itoa(n)}, "X-Org": {strconv.Itoa(n / perOrg)}, "Content-Type": {"application/json"}}
		response, err := transport.RoundTrip(request) //nolint:bodyclose // disconnect closes it
		if err != nil {
			return err
		}
		if first, err := io.ReadAll(io.LimitReader(response.Body, int64(len(progress)))); string(first) != progress {
			return errors.Join(err, fmt.Errorf("stream %d began with %s %q", n, response.Status, first))
		}
		if n == 1000 {
			atThousand = st.peakMiB()
			fmt.Printf("| Peak with 1,000 open streams | %.0f MiB | 100 MiB |\n", atThousand)
		}
	}
	fmt.Printf("| Peak with 10,000 open streams | %.0f MiB; %.0f KB for each further one | held; 30 KB |\n", st.peakMiB(), (st.peakMiB()-atThousand)*(1<<20)/9000/1000)
	return nil
}
