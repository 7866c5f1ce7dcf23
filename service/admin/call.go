package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"mcplimit/internal/printable"
)

// ErrRejected is wrapped by the error for a query that the filter finds wrong.
var ErrRejected = errors.New("the filter rejects this")

// Client calls the admin port at Addr. Token may be "" on the filter's own machine.
type Client struct{ Addr, Token string }

// Post sends a query as JSON, and returns the answer.
func Post[Answer, Query any](ctx context.Context, c Client, route string, query Query) (answer Answer, err error) {
	body, err := json.Marshal(query)
	if err != nil {
		return answer, err
	}
	return decodeAnswer[Answer](ctx, c, http.MethodPost, route, body)
}

// Get returns the answer at a route, which may have a query string.
func Get[Answer any](ctx context.Context, c Client, route string) (Answer, error) {
	return decodeAnswer[Answer](ctx, c, http.MethodGet, route, nil)
}

func decodeAnswer[Answer any](ctx context.Context, c Client, method, route string, body []byte) (answer Answer, err error) {
	const maxAnswer = 64 << 20
	stream, err := c.Open(ctx, method, route, body)
	if err != nil {
		return answer, err
	}
	defer stream.Close()
	if err := json.NewDecoder(io.LimitReader(stream, maxAnswer)).Decode(&answer); err != nil {
		return answer, fmt.Errorf("%s did not answer as mcplimit's admin port does: %w", c.Addr, err)
	}
	return answer, nil
}

// Open makes a request, and returns the body of a successful response for the caller to read and close.
func (c Client) Open(ctx context.Context, method, route string, body []byte) (io.ReadCloser, error) {
	address := "http://" + strings.TrimSuffix(strings.TrimPrefix(c.Addr, "http://"), "/") + route
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("is mcplimit serve running, with its admin port at %s? %w", c.Addr, err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	return nil, c.failure(response)
}

func (c Client) failure(response *http.Response) error {
	const maxError = 1024
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxError)) // What has come is all that can be shown.
	text := printable.Line(strings.Join(strings.Fields(string(body)), " "))
	if response.StatusCode == http.StatusBadRequest || response.StatusCode == http.StatusConflict {
		return fmt.Errorf("%w: %s", ErrRejected, text)
	}
	return fmt.Errorf("%s answered %s: %s", c.Addr, response.Status, text)
}
