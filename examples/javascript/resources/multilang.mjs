// Enough of Storm's multilang protocol for a bolt that anchors and acks by itself.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { createInterface } from "node:readline";

async function* frames() {
  let text = "";
  for await (const line of createInterface({ input: process.stdin })) {
    if (line === "end") {
      yield JSON.parse(text);
      text = "";
    } else {
      text += line;
    }
  }
}

function send(frame) {
  process.stdout.write(`${JSON.stringify(frame)}\nend\n`);
}

/**
 * Calls `handle(fields, emit)` for each tuple. The tuple is acked when it returns, and failed if it throws.
 * `handle` may be async.
 */
export async function runBolt(handle) {
  const input = frames();
  const { pidDir, context } = (await input.next()).value;
  writeFileSync(join(pidDir, String(process.pid)), "");
  send({ pid: process.pid });

  for await (const { id, comp, stream, tuple } of input) {
    if (stream === "__heartbeat") {
      send({ command: "sync" });
    } else if (stream !== "__tick") {
      const names = context["source->stream->fields"][comp][stream];
      const fields = Object.fromEntries(names.map((name, index) => [name, tuple[index]]));
      try {
        await handle(fields, (values) => send({ command: "emit", tuple: values, anchors: [id], need_task_ids: false }));
        send({ command: "ack", id });
      } catch (error) {
        send({ command: "error", msg: error?.stack ?? String(error) });
        send({ command: "fail", id });
      }
    }
  }
}
