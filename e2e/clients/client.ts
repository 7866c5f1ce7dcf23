// Usage: client.ts MAJOR ERA URL CALLS
// Lists the tools, makes each call of the JSON array CALLS on one connection,
// and prints one line for each: its result, or {"thrown": "..."}.

interface Call {
  name: string;
  arguments: Record<string, unknown>;
}

interface Connection {
  listTools(): Promise<unknown>;
  callTool(call: Call): Promise<unknown>;
  close(): Promise<void>;
}

const info = { name: "e2e", version: "1" };

async function connect(major: string, era: string, url: URL): Promise<Connection> {
  if (major === "1") {
    const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
    const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
    const client = new Client(info);
    await client.connect(new StreamableHTTPClientTransport(url));
    return client;
  }
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const client = new Client(info, { versionNegotiation: { mode: era === "modern" ? "auto" : "legacy" } });
  await client.connect(new StreamableHTTPClientTransport(url));
  return client;
}

const [major, era, url, calls] = process.argv.slice(2);
const connection = await connect(major, era, new URL(url));
await connection.listTools();
for (const call of JSON.parse(calls) as Call[]) {
  const result = await connection.callTool(call).catch((error: unknown) => ({ thrown: String(error) }));
  console.log(JSON.stringify(result));
}
await connection.close();
