// Usage: client.ts MAJOR ERA URL CALLS
// Lists the tools, makes each call of the JSON array CALLS on one connection,
// and prints one line for each: its result, or {"thrown": "..."}.

import { type Call, connect } from "./connect.ts";

const [major, era, url, calls] = process.argv.slice(2);
const connection = await connect(major, era, new URL(url));
await connection.listTools();
for (const call of JSON.parse(calls) as Call[]) {
  const result = await connection.callTool(call).catch((error: unknown) => ({ thrown: String(error) }));
  console.log(JSON.stringify(result));
}
await connection.close();
