package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

const maxQuery = 1 << 20

// statusError is an error with the HTTP status that reports it.
type statusError struct {
	status int
	error
}

func (e statusError) Unwrap() error { return e.error }

// Reject marks an error as the query's fault. Nothing has been changed.
func Reject(err error) error { return statusError{http.StatusBadRequest, err} }

// Conflict marks an error of a query that is well formed, but does not fit what is stored. Nothing has been changed.
func Conflict(err error) error { return statusError{http.StatusConflict, err} }

// Fail answers with an error as plain text. One that is not marked is taken for the store's.
func Fail(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	if marked, ok := errors.AsType[statusError](err); ok {
		status = marked.status
	}
	http.Error(w, err.Error(), status)
}

// Answering returns a handler that sends what answer returns as JSON.
func Answering[Answer any](answer func(*http.Request) (Answer, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := answer(r)
		if err != nil {
			Fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_ = json.NewEncoder(w).Encode(result) // This fails only if the client has gone.
	})
}

// Taking is Answering for a route whose request has a query as its body, in JSON.
func Taking[Query, Answer any](answer func(*http.Request, *Query) (Answer, error)) http.Handler {
	return Answering(func(r *http.Request) (result Answer, err error) {
		var q Query
		if err := decode(http.MaxBytesReader(nil, r.Body, maxQuery), &q); err != nil {
			return result, Reject(fmt.Errorf("the query cannot be read: %w", err))
		}
		return answer(r, &q)
	})
}

func decode[Query any](body io.Reader, q *Query) error {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields() // A misspelt "rules" must not reset every rule.
	if err := decoder.Decode(q); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("there is more after its end; send one query in each request")
	}
	return nil
}
