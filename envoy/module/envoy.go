//go:build linux && cgo

package module

/*
#include "abi.h"

static text from_go(_GoString_ s) { return (text){_GoStringPtr(s), _GoStringLen(s)}; }

// These two return how many there are, and fill the array only if it has room for them.
static size_t get_headers(uintptr_t filter, uint32_t map, char *array, size_t room) {
  size_t count = ENVOY(http_get_headers_size)(filter, map);
  if (count > 0 && count <= room) ENVOY(http_get_headers)(filter, map, (header *)array);
  return count;
}
static size_t get_chunks(uintptr_t filter, uint32_t buffer, char *array, size_t room) {
  size_t count = ENVOY(http_get_body_chunks_size)(filter, buffer);
  if (count > 0 && count <= room) ENVOY(http_get_body_chunks)(filter, buffer, (text *)array);
  return count;
}

static void set_header(uintptr_t filter, uint32_t map, _GoString_ name, _GoString_ value) {
  ENVOY(http_set_header)(filter, map, from_go(name), _GoStringLen(value) ? from_go(value) : (text){0});
}
static void append_body(uintptr_t filter, uint32_t buffer, _GoString_ data) {
  ENVOY(http_append_body)(filter, buffer, from_go(data));
}
static void send_response(uintptr_t filter, uint32_t status, header *headers, size_t n, _GoString_ body, _GoString_ why) {
  ENVOY(http_send_response)(filter, status, headers, n, from_go(body), from_go(why));
}
static void end_response(uintptr_t filter, _GoString_ data) {
  ENVOY(http_send_response_data)(filter, from_go(data), true);
}
static text get_attribute(uintptr_t filter, uint32_t id) {
  text value;
  return ENVOY(http_filter_get_attribute_string)(filter, id, &value) ? value : (text){0};
}
static text get_state(uintptr_t filter, _GoString_ key) {
  text value;
  return ENVOY(http_get_filter_state_bytes)(filter, from_go(key), &value) ? value : (text){0};
}
static void set_string(uintptr_t filter, _GoString_ space, _GoString_ key, _GoString_ value) {
  ENVOY(http_set_dynamic_metadata_string)(filter, from_go(space), from_go(key), from_go(value));
}
static void set_number(uintptr_t filter, _GoString_ space, _GoString_ key, double value) {
  ENVOY(http_set_dynamic_metadata_number)(filter, from_go(space), from_go(key), value);
}
static void set_bool(uintptr_t filter, _GoString_ space, _GoString_ key, bool value) {
  ENVOY(http_set_dynamic_metadata_bool)(filter, from_go(space), from_go(key), value);
}

#cgo noescape get_headers
#cgo nocallback get_headers
#cgo noescape get_chunks
#cgo nocallback get_chunks
*/
import "C"

import (
	"runtime"
	"strings"
	"unsafe"

	"mcplimit/internal/mcp"
)

// status is what a hook returns to Envoy.
type status uint32

const (
	goOn status = 0
	// stop holds headers or trailers.
	stop status = 1
	// parkChunk keeps a chunk in Envoy's buffer, and pauses the sender while that is full.
	parkChunk status = 2
	// dropChunk stops without keeping the chunk.
	dropChunk status = 3
)

// headerMap names one of a request's sets of headers.
type headerMap uint32

const (
	requestHeaderMap  headerMap = 0
	responseHeaderMap headerMap = 2
)

// buffer names a part of a body: the chunk that a hook is about, or what Envoy has kept of earlier ones.
type buffer uint32

const (
	requestChunk   buffer = 0
	requestBuffer  buffer = 1
	responseChunk  buffer = 2
	responseBuffer buffer = 3
)

// validating reports whether Envoy only checks its configuration.
func validating() bool { return bool(C.envoy_dynamic_module_callback_is_validation_mode()) }

func workers() int { return int(C.envoy_dynamic_module_callback_get_concurrency()) }

// view returns a string that shares Envoy's memory, and so must not outlive the hook.
func view(t C.text) string { return unsafe.String((*byte)(unsafe.Pointer(t.data)), t.size) }

// room returns an array for C to fill with views.
func room[T string | mcp.Header](array []T) (*C.char, C.size_t) {
	return (*C.char)(unsafe.Pointer(unsafe.SliceData(array))), C.size_t(len(array))
}

// filter is Envoy's side of a request. Its methods may be called only in that request's hooks.
type filter C.uintptr_t

// headers returns a copy of the headers, whose text shares one allocation.
func (f filter) headers(which headerMap) mcp.Headers {
	var usual [32]mcp.Header
	views := usual[:]
	for {
		array, size := room(views)
		count := int(C.get_headers(C.uintptr_t(f), C.uint32_t(which), array, size))
		if count <= len(views) {
			return cloneHeaders(views[:count])
		}
		views = make([]mcp.Header, count)
	}
}

func cloneHeaders(views []mcp.Header) mcp.Headers {
	size := 0
	for _, h := range views {
		size += len(h.Name) + len(h.Value)
	}
	var all strings.Builder
	all.Grow(size)
	clone := func(view string) string {
		all.WriteString(view)
		return all.String()[all.Len()-len(view):]
	}
	headers := make(mcp.Headers, len(views))
	for i, h := range views {
		headers[i] = mcp.Header{Name: clone(h.Name), Value: clone(h.Value)}
	}
	return headers
}

// setHeader replaces a header, or removes it if the value is "".
func (f filter) setHeader(which headerMap, name, value string) {
	C.set_header(C.uintptr_t(f), C.uint32_t(which), name, oneLine(value))
}

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ", "\x00", " ")

// oneLine makes a value safe in a header. Envoy checks what comes from ext_proc, but trusts a module.
func oneLine(value string) string { return lineBreaks.Replace(value) }

// copyBody adds what is in a buffer after the first skip bytes to all, and returns that part.
func (f filter) copyBody(all *strings.Builder, which buffer, skip int) string {
	var usual [16]string
	views := usual[:]
	for {
		array, size := room(views)
		count := int(C.get_chunks(C.uintptr_t(f), C.uint32_t(which), array, size))
		if count <= len(views) {
			return copyChunks(all, views[:count], skip)
		}
		views = make([]string, count)
	}
}

func copyChunks(all *strings.Builder, views []string, skip int) string {
	size := 0
	for i, view := range views {
		skipped := min(max(skip, 0), len(view))
		views[i], skip = view[skipped:], skip-skipped
		size += len(views[i])
	}
	all.Grow(size)
	for _, view := range views {
		all.WriteString(view)
	}
	return all.String()[all.Len()-size:]
}

func (f filter) bodySize(which buffer) int {
	return int(C.envoy_dynamic_module_callback_http_get_body_size(C.uintptr_t(f), C.uint32_t(which)))
}

func (f filter) appendBody(to buffer, data string) {
	if data != "" {
		C.append_body(C.uintptr_t(f), C.uint32_t(to), data)
	}
}

func (f filter) drainBody(from buffer, size int) {
	if size > 0 {
		C.envoy_dynamic_module_callback_http_drain_body(C.uintptr_t(f), C.uint32_t(from), C.size_t(size))
	}
}

// respond answers in the server's place. It can run further hooks.
func (f filter) respond(status int, headers mcp.Headers, body, details string) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pin := func(s string) C.text {
		pinner.Pin(unsafe.StringData(s))
		return C.text{data: (*C.char)(unsafe.Pointer(unsafe.StringData(s))), size: C.size_t(len(s))}
	}
	list := make([]C.header, 0, len(headers))
	for _, h := range headers {
		if h.Value != "" {
			list = append(list, C.header{name: pin(h.Name), value: pin(oneLine(h.Value))})
		}
	}
	C.send_response(C.uintptr_t(f), C.uint32_t(status), unsafe.SliceData(list), C.size_t(len(list)), body, details)
}

// endResponse sends the last of a response that the server has not ended. It can run further hooks.
func (f filter) endResponse(data string) { C.end_response(C.uintptr_t(f), data) }

// continueRequest lets go of what is held of the request. It can run further hooks.
func (f filter) continueRequest() {
	C.envoy_dynamic_module_callback_http_filter_continue_decoding(C.uintptr_t(f))
}

// continueResponse lets go of what is held of the response. It can run further hooks.
func (f filter) continueResponse() {
	C.envoy_dynamic_module_callback_http_filter_continue_encoding(C.uintptr_t(f))
}

func (f filter) attribute(id uint32) string {
	return strings.Clone(view(C.get_attribute(C.uintptr_t(f), C.uint32_t(id))))
}

// state returns a value of the filter state, or "".
func (f filter) state(key string) string {
	return strings.Clone(view(C.get_state(C.uintptr_t(f), key)))
}

func (f filter) setMetadataString(namespace, key, value string) {
	C.set_string(C.uintptr_t(f), namespace, key, value)
}

func (f filter) setMetadataNumber(namespace, key string, value float64) {
	C.set_number(C.uintptr_t(f), namespace, key, C.double(value))
}

func (f filter) setMetadataBool(namespace, key string, value bool) {
	C.set_bool(C.uintptr_t(f), namespace, key, C.bool(value))
}

// scheduler asks for the hook scheduled. Unlike a filter it may be used on any thread, until it is deleted.
type scheduler C.uintptr_t

func (f filter) newScheduler() scheduler {
	return scheduler(C.envoy_dynamic_module_callback_http_filter_scheduler_new(C.uintptr_t(f)))
}

func (s scheduler) commit() {
	C.envoy_dynamic_module_callback_http_filter_scheduler_commit(C.uintptr_t(s), 0)
}

func (s scheduler) delete() {
	C.envoy_dynamic_module_callback_http_filter_scheduler_delete(C.uintptr_t(s))
}
