//go:build linux && cgo

// The hooks that Envoy calls. They enter Go only while a request has something to do there.

#include <stdio.h>
#include <stdlib.h>

#include "_cgo_export.h"

#define HOOK(name) envoy_dynamic_module_on_http_filter_##name

// Envoy 1.38 and 1.39 have this version. Later ones only log that theirs differs.
static const char abi_version[] = "v0.1.0";

const char *envoy_dynamic_module_on_program_init(void) {
#define REQUIRE(result, name, parameters)                                                                              \
  if (ENVOY(name) == NULL) {                                                                                           \
    fputs("mcplimit: the module needs Envoy 1.38 or later, and this one lacks the callback " #name "\n", stderr);      \
    return NULL;                                                                                                       \
  }
  CALLBACKS(REQUIRE)
  return abi_version;
}

void *HOOK(config_new)(uintptr_t envoy_config, text name, text settings) {
  return (void *)mcplimitConfigure(name, settings);
}

void HOOK(config_destroy)(void *config) { mcplimitUnconfigure(config); }

slot *HOOK(new)(void *config, uintptr_t filter) {
  slot *s = malloc(sizeof(slot));
  if (s == NULL) {
    abort(); // as Envoy itself does when it has no memory
  }
  *s = (slot){.config = config};
  return s;
}

// enter returns the hook's status, of which 0 lets the request or the response go on.
static uint32_t enter(slot *s, enum hook hook, bool end) {
  return s == NULL || s->request == NULL ? 0 : mcplimitHook(s->request, hook, end);
}

uint32_t HOOK(request_headers)(uintptr_t filter, slot *s, bool end) { return mcplimitBegin(filter, s, end); }
uint32_t HOOK(request_body)(uintptr_t filter, slot *s, bool end) { return enter(s, REQUEST_BODY, end); }
uint32_t HOOK(request_trailers)(uintptr_t filter, slot *s) { return enter(s, REQUEST_TRAILERS, true); }
uint32_t HOOK(response_headers)(uintptr_t filter, slot *s, bool end) { return enter(s, RESPONSE_HEADERS, end); }
uint32_t HOOK(response_body)(uintptr_t filter, slot *s, bool end) { return enter(s, RESPONSE_BODY, end); }
uint32_t HOOK(response_trailers)(uintptr_t filter, slot *s) { return enter(s, RESPONSE_TRAILERS, true); }
void HOOK(scheduled)(uintptr_t filter, slot *s, uint64_t event) { enter(s, SCHEDULED, false); }
void HOOK(stream_complete)(uintptr_t filter, slot *s) { enter(s, COMPLETE, true); }

void HOOK(destroy)(slot *s) {
  enter(s, COMPLETE, true); // does nothing after stream_complete
  free(s);
}

// Envoy loads no module that lacks these.
uint32_t HOOK(local_reply)(void) { return 0; }
void HOOK(config_scheduled)(void) {}
void HOOK(downstream_above_write_buffer_high_watermark)(void) {}
void HOOK(downstream_below_write_buffer_low_watermark)(void) {}
void HOOK(http_callout_done)(void) {}
void HOOK(http_stream_headers)(void) {}
void HOOK(http_stream_data)(void) {}
void HOOK(http_stream_trailers)(void) {}
void HOOK(http_stream_complete)(void) {}
void HOOK(http_stream_reset)(void) {}
