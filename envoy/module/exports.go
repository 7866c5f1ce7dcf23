//go:build linux && cgo

package module

// #include "abi.h"
import "C"

import (
	"runtime/cgo"
	"strings"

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

func (s *slot) attach(r *request) { s.request = C.uintptr_t(cgo.NewHandle(r)) }

// detach makes all further hooks of the request let everything pass.
func (s *slot) detach() {
	cgo.Handle(s.request).Delete()
	s.request = 0
}

// mcplimitConfigure returns the handle of a new filter configuration, or 0 to make Envoy reject it.
//
//export mcplimitConfigure
func mcplimitConfigure(name, settings C.text) C.uintptr_t {
	defer rescue.Recover()
	c, err := process.configure(view(name), strings.Clone(view(settings)))
	if err != nil {
		logError("mcplimit: " + err.Error())
		return 0
	}
	return C.uintptr_t(cgo.NewHandle(c))
}

//export mcplimitUnconfigure
func mcplimitUnconfigure(handle C.uintptr_t) {
	defer rescue.Recover()
	cgo.Handle(handle).Delete()
	process.release()
}

//export mcplimitBegin
func mcplimitBegin(envoy C.uintptr_t, s *C.slot, end C.bool) (result C.uint32_t) {
	defer rescue.Recover()
	result = C.uint32_t(stop)
	r := newRequest(cgo.Handle(s.config).Value().(*config), filter(envoy), (*slot)(s))
	return C.uint32_t(r.turn(requestHeaders, bool(end)))
}

//export mcplimitHook
func mcplimitHook(handle C.uintptr_t, kind C.uint32_t, end C.bool) (result C.uint32_t) {
	defer rescue.Recover()
	result = C.uint32_t(stop)
	r := cgo.Handle(handle).Value().(*request)
	return C.uint32_t(r.turn(hook(kind), bool(end)))
}
