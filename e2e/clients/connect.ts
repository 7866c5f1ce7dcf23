// Connects one of the official TypeScript clients, in one protocol era.

export interface Call {
  name: string;
  arguments: Record<string, unknown>;
}

export interface Connection {
  listTools(): Promise<unknown>;
  callTool(call: Call): Promise<unknown>;
  readResource(resource: { uri: string }): Promise<unknown>;
  close(): Promise<void>;
}

const info = { name: "e2e", version: "1" };

export async function connect(major: string, era: string, url: URL): Promise<Connection> {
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
