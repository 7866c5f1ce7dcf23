package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"mcplimit/internal/rawjson"
)

const (
	usualCallers = 1000
	perOrg       = 10
	issuer       = "https://auth.example.com"
	hmacKey      = "a key that signs only the benchmark's tokens"
	// maxCalls bounds the calls of one load.
	maxCalls = 1_000_000
)

var b64 = base64.RawURLEncoding.EncodeToString

var tokens = sync.OnceValue(func() (tokens [usualCallers]string) {
	for i := range tokens {
		claims := fmt.Appendf(nil, `{"iss":%q,"sub":"user%d","org":"org%d","client_id":"agent","scope":"read write","exp":4000000000}`, issuer, i, i/perOrg)
		signed := b64([]byte(`{"alg":"HS256"}`)) + "." + b64(claims)
		mac := hmac.New(sha256.New, []byte(hmacKey))
		mac.Write([]byte(signed))
		tokens[i] = signed + "." + b64(mac.Sum(nil))
	}
	return tokens
})

// identity returns the headers that say who a caller is.
func (j *job) identity(caller int) string {
	headers := "X-User: user" + strconv.Itoa(caller) + "\r\nX-Org: org" + strconv.Itoa(caller/perOrg)
	if j.jwt {
		headers = "Authorization: Bearer " + tokens()[caller]
	}
	if j.session {
		headers += "\r\nMcp-Session-Id: session" + strconv.Itoa(caller)
	}
	return headers
}

// load is calls on a job's connections, until a time or a count is reached, whichever is given.
type load struct {
	*job
	addr, want string
	callers    int
	duration   time.Duration
	calls      int
	// rate, if not 0, is the calls a second to make. Each one's latency then counts from when it was due.
	rate float64

	began time.Time
	made  atomic.Int64
}

// sequence numbers all calls, so that ids and idempotency keys are new and callers take turns.
var sequence atomic.Int64

// run returns the sorted latencies.
func (l *load) run(ctx context.Context) ([]time.Duration, error) {
	latencies, errs := make([][]time.Duration, l.connections), make([]error, l.connections)
	var callers sync.WaitGroup
	l.began = time.Now()
	l.made.Store(0)
	for i := range l.connections {
		callers.Go(func() { latencies[i], errs[i] = l.connection(ctx) })
	}
	callers.Wait()
	all := slices.Concat(latencies...)
	slices.Sort(all)
	return all, cmp.Or(errs...)
}

// next waits until the next call is due. ok is false if there is none.
func (l *load) next() (due time.Time, ok bool) {
	n := l.made.Add(1)
	if due = time.Now(); l.rate > 0 {
		due = l.began.Add(time.Duration(float64(n) / l.rate * float64(time.Second)))
		time.Sleep(time.Until(due))
	}
	return due, n <= int64(cmp.Or(l.calls, maxCalls)) && (l.duration == 0 || due.Sub(l.began) < l.duration)
}

// connection speaks HTTP by hand, to leave most of the machine to what is measured.
func (l *load) connection(ctx context.Context) (latencies []time.Duration, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", l.addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(l.began.Add(l.duration + 30*time.Second)); err != nil {
		return nil, err
	}
	reader := bufio.NewReaderSize(conn, 64<<10)
	var reply bytes.Buffer
	for due, ok := l.next(); ok && ctx.Err() == nil; due, ok = l.next() {
		request := l.request(int(sequence.Add(1)))
		_, sendErr := request.WriteTo(conn)
		response, err := http.ReadResponse(reader, nil)
		if err = errors.Join(sendErr, err); err != nil {
			return nil, err
		}
		reply.Reset()
		_, err = reply.ReadFrom(response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil || !bytes.Contains(reply.Bytes(), []byte(l.want)) {
			return nil, errors.Join(err, fmt.Errorf("want %q, got %s %.300s", l.want, response.Status, reply.Bytes()))
		}
		latencies = append(latencies, time.Since(due))
	}
	return latencies, ctx.Err()
}

func (l *load) request(n int) net.Buffers {
	id := strconv.Itoa(n)
	before := `{"jsonrpc":"2.0","id":` + id + `,"method":"` + cmp.Or(l.method, "tools/call") + `","params":{"name":"search","arguments":{`
	after := `"query":"quarterly figures","limit":4,"key":"key-` + id + `"}}}`
	head := "POST /mcp HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n" +
		"Accept-Encoding: gzip\r\nMcp-Protocol-Version: 2025-11-25\r\nX-Id: " + id + "\r\n" + l.identity(n%cmp.Or(l.callers, usualCallers)) +
		"\r\nContent-Length: " + strconv.Itoa(len(before)+len(l.arguments)+len(after)) + "\r\n\r\n"
	return net.Buffers{[]byte(head + before), rawjson.Bytes(l.arguments), []byte(after)}
}
