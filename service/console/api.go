package console

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
)

// post calls the admin API on behalf of a request to the console, whose address the API logs.
func post[Answer, Query any](c *Console, r *http.Request, route string, query Query) (*Answer, error) {
	body, err := json.Marshal(query)
	if err != nil {
		return nil, err
	}
	return call[Answer](c, r, http.MethodPost, route, bytes.NewReader(body))
}

// get is post for a route that takes its query in the URL.
func get[Answer any](c *Console, r *http.Request, route string) (*Answer, error) {
	return call[Answer](c, r, http.MethodGet, route, http.NoBody)
}

func call[Answer any](c *Console, r *http.Request, method, route string, body io.Reader) (*Answer, error) {
	request, err := http.NewRequestWithContext(r.Context(), method, route, body)
	if err != nil {
		return nil, err
	}
	request.RemoteAddr = r.RemoteAddr
	reply := response{header: http.Header{}, status: http.StatusOK}
	c.API.ServeHTTP(&reply, request)
	if reply.status != http.StatusOK {
		return nil, errors.New(strings.TrimSpace(reply.String()))
	}
	answer := new(Answer)
	return answer, json.Unmarshal(reply.Bytes(), answer)
}

// response is an http.ResponseWriter in memory.
type response struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *response) Header() http.Header    { return r.header }
func (r *response) WriteHeader(status int) { r.status = status }
