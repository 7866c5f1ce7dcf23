// Package upstream sends mcplimit's own messages to an MCP server: cancellations, and polls of tasks.
//
// They go out in a caller's name, with that caller's credentials, so they go only to an address that the
// operator has configured, and never follow a redirect or use a proxy from the environment.
//
// Each caller has a queue and a few workers of their own, and a share of the memory for all queues. So a
// caller who abandons many calls, or whose server does not answer, delays nobody else's messages.
//
// Sender.mu is the only lock. It is not held during a request, nor while a message's done is called.
package upstream
