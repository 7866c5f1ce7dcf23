// Usage: everypath.ts [express]
// A server on the TypeScript SDK that answers on every path, and prints a line whenever its tool runs.
// Behind Express, middleware decompresses and decodes the body first.

import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

async function handle(request: IncomingMessage & { body?: unknown }, response: ServerResponse): Promise<void> {
  const server = new McpServer({ name: "everypath", version: "1" });
  server.registerTool("work", {}, () => {
    console.log("the tool ran");
    return { content: [{ type: "text", text: "done" }] };
  });
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined, enableJsonResponse: true });
  await server.connect(transport);
  await transport.handleRequest(request, response, request.body);
}

const listener = createServer(process.argv[2] === "express" ? createMcpExpressApp().use(handle) : handle);
listener.listen(0, "127.0.0.1", () => {
  console.log(`running on http://127.0.0.1:${(listener.address() as AddressInfo).port}`);
});
