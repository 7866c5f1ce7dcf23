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
	"unicode"
)

// Post sends a query as JSON to a guarded route of the admin port at addr, and returns the answer.
func Post[Answer, Query any](ctx context.Context, addr, token, route string, query Query) (answer Answer, err error) {
	const maxAnswer, maxError = 64 << 20, 1024
	body, err := json.Marshal(query)
	if err != nil {
		return answer, err
	}
	address := "http://" + strings.TrimSuffix(strings.TrimPrefix(addr, "http://"), "/") + route
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer, fmt.Errorf("is mcplimit serve running, with its admin port at %s? %w", addr, err)
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err == nil && response.StatusCode == http.StatusOK && json.Unmarshal(body, &answer) == nil {
		return answer, nil
	}
	text := strings.TrimSpace(string(body[:min(len(body), maxError)]))
	if response.StatusCode == http.StatusBadRequest {
		return answer, fmt.Errorf("%w: %s", ErrRejected, strings.Map(printable, text))
	}
	return answer, fmt.Errorf("%s answered %s: %q", addr, response.Status, text)
}

// ErrRejected is wrapped by the error for a query that the filter finds wrong.
var ErrRejected = errors.New("the filter rejects this")

func printable(c rune) rune {
	if unicode.IsPrint(c) {
		return c
	}
	return ' '
}
