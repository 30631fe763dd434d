import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { get } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { AuthenticationError, Sandbox, SandboxNotFoundError, SandboxNotRunningError } from "e2b";
import { create, waitUntil } from "./support.js";

test("info, connect and timeouts", async (t) => {
  const sandbox = await create(t, { metadata: { owner: "me" }, timeoutMs: 600_000 });
  const minutesLeft = async () =>
    Math.round(((await sandbox.getInfo()).endAt - Date.now()) / 60_000);
  const { templateId, state, metadata } = await sandbox.getInfo();
  assert.deepEqual([templateId, state, metadata], ["base", "running", { owner: "me" }]);
  assert.equal(await minutesLeft(), 10);
  await sandbox.files.write("note", "text");
  const again = await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 1_200_000 });
  assert.equal(await again.files.read("note"), "text");
  assert.equal(await minutesLeft(), 20);
  await sandbox.setTimeout(1000);
  await waitUntil(async () => !(await sandbox.isRunning()));
});

test("list, with filters and paging", async (t) => {
  const metadata = { "a b": `c&d=%20+é ${randomUUID()}` };
  const made = await Promise.all([1, 2, 3].map(() => create(t, { metadata })));
  await create(t, { metadata: { "a b": "c" } });
  const paginator = Sandbox.list({ query: { metadata, state: ["running", "paused"] }, limit: 2 });
  const pages = [await paginator.nextItems(), await paginator.nextItems()];
  assert.deepEqual([pages[0].length, paginator.hasNext], [2, false]);
  const ids = (sandboxes) => sandboxes.map((sandbox) => sandbox.sandboxId).sort();
  assert.deepEqual(ids(pages.flat()), ids(made));
});

test("kill, and the classes of errors", async (t) => {
  const sandbox = await create(t);
  assert.deepEqual([await sandbox.kill(), await sandbox.kill()], [true, false]);
  await assert.rejects(sandbox.getInfo(), SandboxNotFoundError);
  await assert.rejects(Sandbox.connect(sandbox.sandboxId), SandboxNotFoundError);
  await assert.rejects(sandbox.commands.run("true"), SandboxNotRunningError);
  await assert.rejects(sandbox.files.read("x"), SandboxNotRunningError);
  await assert.rejects(Sandbox.create({ apiKey: "wrong" }), AuthenticationError);
  await assert.rejects(Sandbox.create("no-such-template"), /no-such-template/);
});

test("a web server and a WebSocket inside", async (t) => {
  const sandbox = await create(t);
  await sandbox.files.write(
    "app.py",
    await readFile(new URL("../web_app.py", import.meta.url), "utf8"),
  );
  let said = "";
  const onStdout = (text) => void (said += text);
  const app = await sandbox.commands.run("python app.py 127.0.0.1 8000", {
    background: true,
    onStdout,
  });
  await waitUntil(() => said.includes("listening"));
  await app.disconnect();

  const gateway = process.env.E2B_SANDBOX_URL;
  const request = get(`${gateway}/page`, { headers: { host: sandbox.getHost(8000) } });
  const [reply] = await once(request, "response");
  assert.equal((await json(reply)).path, "/page");

  const socket = new WebSocket(`${gateway}/kruise/${sandbox.sandboxId}/8000/socket`);
  await once(socket, "open");
  socket.send("hello");
  const [message] = await once(socket, "message");
  socket.close();
  assert.equal(message.data, "hello");
});
