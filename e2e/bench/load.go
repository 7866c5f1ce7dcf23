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
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	users   = 1000
	perOrg  = 10
	issuer  = "https://auth.example.com"
	hmacKey = "a key that signs only the benchmark's tokens"
	// maxCalls bounds one connection's calls in one run.
	maxCalls = 1_000_000
)

var b64 = base64.RawURLEncoding.EncodeToString

// ServeHTTP is the MCP server, which gives every request the job's result.
func (j *job) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	before, after := `{"jsonrpc":"2.0","id":1,"result":`, `}`
	if w.Header().Set("Content-Type", "application/json"); j.sse {
		w.Header().Set("Content-Type", "text/event-stream")
		before, after = "event: message\ndata: "+before, after+"\n\n"
	} else {
		w.Header().Set("Content-Length", strconv.Itoa(len(before)+len(j.result)+len(after)))
	}
	for _, part := range []string{before, j.result, after} {
		_, _ = io.WriteString(w, part) // fails only if the result has been refused
	}
	if j.sse {
		_ = http.NewResponseController(w).Flush()
	}
}

func (j *job) identities() []string {
	headers := make([]string, users)
	for i := range headers {
		if headers[i] = fmt.Sprintf("X-User: user%d\r\nX-Org: org%d", i, i/perOrg); j.jwt {
			claims := fmt.Appendf(nil, `{"iss":%q,"sub":"user%d","org":"org%d","client_id":"agent","scope":"read write","exp":4000000000}`, issuer, i, i/perOrg)
			signed := b64([]byte(`{"alg":"HS256"}`)) + "." + b64(claims)
			mac := hmac.New(sha256.New, []byte(hmacKey))
			mac.Write([]byte(signed))
			headers[i] = "Authorization: Bearer " + signed + "." + b64(mac.Sum(nil))
		}
	}
	return headers
}

var sequence atomic.Int64

// load calls addr on the job's connections for a while, and returns the sorted latencies.
func (j *job) load(ctx context.Context, addr, want string, duration time.Duration) ([]time.Duration, error) {
	identities, until := j.identities(), time.Now().Add(duration)
	latencies, errs := make([][]time.Duration, j.connections), make([]error, j.connections)
	var callers sync.WaitGroup
	for i := range j.connections {
		callers.Go(func() { latencies[i], errs[i] = j.caller(ctx, addr, []byte(want), identities, until) })
	}
	callers.Wait()
	all := slices.Concat(latencies...)
	slices.Sort(all)
	return all, cmp.Or(errs...)
}

// caller speaks HTTP by hand, to leave most of the machine to what is measured.
func (j *job) caller(ctx context.Context, addr string, want []byte, identities []string, until time.Time) (latencies []time.Duration, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(until.Add(30 * time.Second)); err != nil {
		return nil, err
	}
	reader := bufio.NewReaderSize(conn, 64<<10)
	var reply bytes.Buffer
	for began := time.Now(); began.Before(until) && len(latencies) < maxCalls && ctx.Err() == nil; began = time.Now() {
		n := sequence.Add(1)
		body := `{"jsonrpc":"2.0","id":1,"method":"` + cmp.Or(j.method, "tools/call") +
			`","params":{"name":"search","arguments":{"query":"quarterly figures","limit":4,"key":"key-` + strconv.FormatInt(n, 10) + `"}}}`
		_, sendErr := io.WriteString(conn, "POST /mcp HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"+
			"Accept-Encoding: gzip\r\nMcp-Protocol-Version: 2025-11-25\r\n"+identities[n%users]+"\r\nContent-Length: "+strconv.Itoa(len(body))+"\r\n\r\n"+body)
		response, err := http.ReadResponse(reader, nil)
		if err = errors.Join(sendErr, err); err != nil {
			return nil, err
		}
		reply.Reset()
		_, err = reply.ReadFrom(response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil || response.StatusCode != http.StatusOK || !bytes.Contains(reply.Bytes(), want) {
			return nil, errors.Join(err, fmt.Errorf("want %q, got %s %.300s", want, response.Status, reply.Bytes()))
		}
		latencies = append(latencies, time.Since(began))
	}
	return latencies, ctx.Err()
}
