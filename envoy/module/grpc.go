//go:build linux && cgo

package module

import (
	"net/http"
	"slices"
	"strings"

	"mcplimit/engine/exchange"
	"mcplimit/internal/mcp"
)

// withGRPCStatus returns the headers of an answer to a request. Envoy would tell a gRPC client that all went well.
func withGRPCStatus(request mcp.Headers, answer *exchange.Step) mcp.Headers {
	if !strings.HasPrefix(request.Get("content-type"), "application/grpc") {
		return answer.Headers
	}
	return slices.Concat(answer.Headers, mcp.Headers{{Name: "grpc-status", Value: grpcStatus(answer.Status)}})
}

// grpcStatus is gRPC's own mapping from an HTTP status.
func grpcStatus(status int) string {
	const unknown, permissionDenied, unimplemented, internal, unavailable, unauthenticated = "2", "7", "12", "13", "14", "16"
	switch status {
	case http.StatusBadRequest:
		return internal
	case http.StatusUnauthorized:
		return unauthenticated
	case http.StatusForbidden:
		return permissionDenied
	case http.StatusNotFound:
		return unimplemented
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return unavailable
	default:
		return unknown
	}
}
