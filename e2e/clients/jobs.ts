// Usage: jobs.ts MAJOR ERA < JOBS
// Does all the jobs of a JSON array at once, each on a connection of its own, and
// prints an array that has the results of each job. e2e/jobs_test.go describes a job.

import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { type Connection, connect } from "./connect.ts";

interface Job {
  url: string;
  listFirst: boolean;
  tool?: string;
  arguments?: Record<string, unknown>;
  resource?: string;
  seconds: number;
}

interface Result {
  _meta?: { "mcplimit/more"?: { cursor: string } };
}

function begin(connection: Connection, job: Job): Promise<unknown> {
  if (job.tool) {
    return connection.callTool({ name: job.tool, arguments: job.arguments ?? {} });
  }
  return job.resource ? connection.readResource({ uri: job.resource }) : connection.listTools();
}

async function readToEnd(connection: Connection, job: Job): Promise<unknown[]> {
  if (job.listFirst) {
    await connection.listTools();
  }
  const results = [await begin(connection, job)];
  for (;;) {
    const more = (results.at(-1) as Result)._meta?.["mcplimit/more"];
    if (!more) {
      return results;
    }
    results.push(await connection.callTool({ name: "read_more", arguments: { cursor: more.cursor } }));
  }
}

const [major, era] = process.argv.slice(2);

async function run(job: Job): Promise<unknown[]> {
  const connection = await connect(major, era, new URL(job.url));
  const failed = (error: unknown): unknown[] => [{ thrown: String(error) }];
  return Promise.race([readToEnd(connection, job).catch(failed), setTimeout(job.seconds * 1000, failed("no answer"))]);
}

const jobs = JSON.parse(readFileSync(0, "utf8")) as Job[];
const results = await Promise.all(jobs.map(run));
process.stdout.write(JSON.stringify(results), () => process.exit());
