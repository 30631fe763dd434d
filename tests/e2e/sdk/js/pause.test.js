import assert from "node:assert/strict";
import { test } from "node:test";
import { create, output } from "./support.js";

test("a process keeps its memory through a pause, and a fork has its files", async (t) => {
  const sandbox = await create(t);
  const counter = await sandbox.commands.run("n=41; read; echo $((n + 1)) > count", {
    background: true,
    stdin: true,
  });
  await counter.disconnect();
  assert.equal(await sandbox.pause(), true);
  assert.equal((await sandbox.getInfo()).state, "paused");
  await sandbox.connect();
  await sandbox.commands.sendStdin(counter.pid, "\n");
  assert.equal(await output(sandbox, "until test -s count; do sleep 0.01; done; cat count"), "42");

  const [clone] = await sandbox.fork({ timeoutMs: 120_000 });
  assert(!(clone instanceof Error), clone);
  t.after(() => clone.kill());
  assert.equal(await output(clone, "cat count"), "42");
});
