//go:build linux && cgo

package module

// #include "abi.h"
import "C"

import (
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"mcplimit/internal/rescue"
)

// hook is a kind of call from Envoy about a request.
type hook uint32

const (
	requestHeaders   hook = C.REQUEST_HEADERS
	requestBody      hook = C.REQUEST_BODY
	requestTrailers  hook = C.REQUEST_TRAILERS
	responseHeaders  hook = C.RESPONSE_HEADERS
	responseBody     hook = C.RESPONSE_BODY
	responseTrailers hook = C.RESPONSE_TRAILERS
	scheduled        hook = C.SCHEDULED
	complete         hook = C.COMPLETE
)

// slot leads Envoy's hooks to a request. It is in C's memory, which is freed after the hook complete.
type slot C.slot

// attach pins a request and leaves it in the slot. A cgo.Handle would cost a tenth of a small call.
func (s *slot) attach(r *request) {
	r.pinner = pinners.Get().(*runtime.Pinner)
	r.pinner.Pin(r)
	s.request = unsafe.Pointer(r)
}

// detach makes all further hooks of the request let everything pass.
func (s *slot) detach() {
	r := (*request)(s.request)
	s.request = nil
	r.pinner.Unpin()
	pinners.Put(r.pinner)
}

// pinners are reused, because each new one has a finalizer.
var pinners = sync.Pool{New: func() any { return new(runtime.Pinner) }}

// mcplimitConfigure returns the address of a new filter configuration, or 0 to make Envoy reject it.
//
//export mcplimitConfigure
func mcplimitConfigure(name, settings C.text) C.uintptr_t {
	defer rescue.Recover()
	c, err := process.configure(view(name), strings.Clone(view(settings)))
	if err != nil {
		logError(err.Error())
		return 0
	}
	c.pinner.Pin(c)
	return C.uintptr_t(uintptr(unsafe.Pointer(c)))
}

//export mcplimitUnconfigure
func mcplimitUnconfigure(c unsafe.Pointer) {
	defer rescue.Recover()
	(*config)(c).pinner.Unpin()
	process.release()
}

//export mcplimitBegin
func mcplimitBegin(envoy C.uintptr_t, s *C.slot, end C.bool) (result C.uint32_t) {
	defer rescue.Recover()
	result = C.uint32_t(stop)
	r := newRequest((*config)(s.config), filter(envoy), (*slot)(s))
	return C.uint32_t(r.turn(requestHeaders, bool(end)))
}

//export mcplimitHook
func mcplimitHook(r unsafe.Pointer, kind C.uint32_t, end C.bool) (result C.uint32_t) {
	defer rescue.Recover()
	result = C.uint32_t(stop)
	return C.uint32_t((*request)(r).turn(hook(kind), bool(end)))
}
