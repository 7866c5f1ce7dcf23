// A server on the TypeScript SDK 1.x, with sessions, resumable streams and tasks.
// Its work runs until /finish is asked for, and /report says what it has seen.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { InMemoryEventStore } from "@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js";
import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, type CallToolResult } from "@modelcontextprotocol/sdk/types.js";

const report = { running: 0, peak: 0, cancelled: 0 };
let finished = new AbortController();

function text(words: string): CallToolResult {
  return { content: [{ type: "text", text: words }] };
}

// work returns false if it was cancelled.
async function work(cancellation: AbortSignal): Promise<boolean> {
  report.peak = Math.max(report.peak, ++report.running);
  const over = AbortSignal.any([cancellation, finished.signal]);
  await new Promise((resolve) => over.addEventListener("abort", resolve));
  report.running--;
  report.cancelled += Number(cancellation.aborted);
  return !cancellation.aborted;
}

const taskCancellations = new Map<string, AbortController>();

class CancellingStore extends InMemoryTaskStore {
  override async updateTaskStatus(...args: Parameters<InMemoryTaskStore["updateTaskStatus"]>): Promise<void> {
    await super.updateTaskStatus(...args);
    if (args[1] === "cancelled") {
      taskCancellations.get(args[0])?.abort();
    }
  }
}

function newServer(): Server {
  const tasks = { cancel: {}, requests: { tools: { call: {} } } };
  const server = new Server(
    { name: "worker", version: "1" },
    { capabilities: { tools: {}, tasks }, taskStore: new CancellingStore() },
  );
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, { signal, requestId, taskStore }) => {
    if (params.name === "ask" || params.name === "ask_aside") {
      const question = { message: "Go on?", requestedSchema: { type: "object" as const, properties: {} } };
      const answer = await server.elicitInput(question, params.name === "ask" ? { relatedRequestId: requestId } : {});
      return text(answer.action);
    }
    const result = { ...text("x".repeat(Number(params.arguments?.size ?? 4))), isError: params.name === "fail" };
    if (!params.task || !taskStore) {
      await work(signal);
      return result;
    }
    const task = await taskStore.createTask({ ttl: 600_000, pollInterval: 50 });
    const cancellation = new AbortController();
    taskCancellations.set(task.taskId, cancellation);
    void work(cancellation.signal).then(async (done) => {
      if (done) {
        await taskStore.storeTaskResult(task.taskId, result.isError ? "failed" : "completed", result);
      }
    });
    return { task };
  });
  return server;
}

const sessions = new Map<string, StreamableHTTPServerTransport>();

const listener = createServer(async (request, response) => {
  if (request.url === "/finish") {
    finished.abort();
    finished = new AbortController();
  }
  if (request.url !== "/mcp") {
    response.end(JSON.stringify(report));
    return;
  }
  let transport = sessions.get(String(request.headers["mcp-session-id"]));
  if (!transport) {
    const id = randomUUID();
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: () => id,
      eventStore: new InMemoryEventStore(),
    });
    sessions.set(id, transport);
    await newServer().connect(transport);
  }
  await transport.handleRequest(request, response);
});
listener.listen(0, "127.0.0.1", () => {
  console.log(`running on http://127.0.0.1:${(listener.address() as AddressInfo).port}`);
});
