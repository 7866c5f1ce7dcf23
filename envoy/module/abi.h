// The part of Envoy's ABI for dynamic modules that mcplimit uses. Envoy's objects are opaque, so they are integers here.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A text and a header are laid out like Go's string and mcp.Header.
typedef struct {
  const char *data;
  size_t size;
} text;

typedef struct {
  text name, value;
} header;

// A slot is what Envoy keeps for the module with each request.
typedef struct {
  void *config;  // the filter's configuration, pinned in Go's memory
  void *request; // the request likewise, or NULL while its hooks have nothing to do
} slot;

// The hooks of a request, as they enter Go.
enum hook {
  REQUEST_HEADERS,
  REQUEST_BODY,
  REQUEST_TRAILERS,
  RESPONSE_HEADERS,
  RESPONSE_BODY,
  RESPONSE_TRAILERS,
  SCHEDULED,
  COMPLETE,
};

#define ENVOY(name) envoy_dynamic_module_callback_##name

#define CALLBACKS(X)                                                                                                   \
  X(bool, is_validation_mode, (void))                                                                                  \
  X(uint32_t, get_concurrency, (void))                                                                                 \
  X(size_t, http_get_headers_size, (uintptr_t filter, uint32_t map))                                                   \
  X(bool, http_get_headers, (uintptr_t filter, uint32_t map, header *headers))                                         \
  X(bool, http_set_header, (uintptr_t filter, uint32_t map, text name, text value))                                    \
  X(size_t, http_get_body_size, (uintptr_t filter, uint32_t buffer))                                                   \
  X(size_t, http_get_body_chunks_size, (uintptr_t filter, uint32_t buffer))                                            \
  X(bool, http_get_body_chunks, (uintptr_t filter, uint32_t buffer, text *chunks))                                     \
  X(bool, http_append_body, (uintptr_t filter, uint32_t buffer, text data))                                            \
  X(bool, http_drain_body, (uintptr_t filter, uint32_t buffer, size_t size))                                           \
  X(void, http_send_response, (uintptr_t filter, uint32_t status, header *headers, size_t n, text body, text details)) \
  X(void, http_send_response_data, (uintptr_t filter, text data, bool end))                                            \
  X(void, http_filter_continue_decoding, (uintptr_t filter))                                                           \
  X(void, http_filter_continue_encoding, (uintptr_t filter))                                                           \
  X(bool, http_filter_get_attribute_string, (uintptr_t filter, uint32_t id, text *value))                              \
  X(bool, http_get_filter_state_bytes, (uintptr_t filter, text key, text *value))                                      \
  X(void, http_set_dynamic_metadata_string, (uintptr_t filter, text space, text key, text value))                      \
  X(void, http_set_dynamic_metadata_number, (uintptr_t filter, text space, text key, double value))                    \
  X(void, http_set_dynamic_metadata_bool, (uintptr_t filter, text space, text key, bool value))                        \
  X(uintptr_t, http_filter_scheduler_new, (uintptr_t filter))                                                          \
  X(void, http_filter_scheduler_commit, (uintptr_t scheduler, uint64_t event))                                         \
  X(void, http_filter_scheduler_delete, (uintptr_t scheduler))

// The callbacks are weak, so that an Envoy that lacks one can load the library and be told that it is too old.
#define DECLARE(result, name, parameters) __attribute__((weak)) result ENVOY(name) parameters;
CALLBACKS(DECLARE)
