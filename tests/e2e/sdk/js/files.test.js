import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { FileNotFoundError, FileType, InvalidArgumentError } from "e2b";
import { create, output, waitUntil } from "./support.js";

test("each way to write and read", async (t) => {
  const { files } = await create(t);
  const data = randomBytes(4 << 20);
  const blob = new Blob([data]);
  const uploads = { form: [blob], gzip: [blob, { gzip: true }], stream: [blob.stream()] };
  for (const [name, upload] of Object.entries(uploads)) {
    assert.equal((await files.write(`new/${name} é`, ...upload)).path, `/home/user/new/${name} é`);
    assert(data.equals(await files.read(`new/${name} é`, { format: "bytes" })), name);
  }
  const stream = await files.read("new/form é", { format: "stream" });
  assert(data.equals(Buffer.concat(await Array.fromAsync(stream))));
  await files.write("empty", "");
  assert.equal(await files.read("empty"), "");
});

test("several files in one request", async (t) => {
  const sandbox = await create(t);
  await sandbox.files.write([
    { path: "/tmp/a/é", data: "1" },
    { path: 'say "two"', data: "2" },
  ]);
  assert.equal(await output(sandbox, `cat /tmp/a/é 'say "two"'`), "12");
});

test("folders and details", async (t) => {
  const { files } = await create(t);
  assert.deepEqual([await files.makeDir("top/a"), await files.makeDir("top/a")], [true, false]);
  await files.write("top/z", "12345");
  await files.rename("top/z", "top/a/y");
  assert.deepEqual(
    (await files.list("top", { depth: 2 })).map((e) => e.name),
    ["a", "y"],
  );
  const { type, size, owner } = await files.getInfo("top/a/y");
  assert.deepEqual([type, size, owner], [FileType.FILE, 5, "user"]);
  await files.remove("top");
  assert.equal(await files.exists("top"), false);
  await assert.rejects(files.read("top"), FileNotFoundError);
  await assert.rejects(files.list("top"), FileNotFoundError);
  await assert.rejects(files.read("/etc"), InvalidArgumentError);
});

test("a recursive watch", async (t) => {
  const { files } = await create(t);
  await files.makeDir("top/deep");
  const events = [];
  const record = (event) => void events.push(`${event.type} ${event.name}`);
  const watch = await files.watchDir("top", record, { recursive: true });
  await files.write("top/deep/file", "text");
  await files.remove("top/deep/file");
  await waitUntil(() => events.includes("remove deep/file"));
  await watch.stop();
  assert.equal(events[0], "create deep/file");
  assert(events.includes("write deep/file"), events.join());
});

test("signed URLs that name no sandbox", async (t) => {
  for (const sandbox of [await create(t), await create(t)]) {
    const body = new FormData();
    body.append("file", new Blob([sandbox.sandboxId]));
    const upload = await sandbox.uploadUrl("a b", { useSignatureExpiration: 600 });
    assert.equal((await fetch(upload, { method: "POST", body })).status, 200);
    assert.equal(await sandbox.files.read("a b"), sandbox.sandboxId);
    const download = await fetch(await sandbox.downloadUrl("a b"));
    assert.equal(await download.text(), sandbox.sandboxId);
  }
});
