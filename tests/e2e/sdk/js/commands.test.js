import assert from "node:assert/strict";
import { test } from "node:test";
import { AuthenticationError, CommandExitError, InvalidArgumentError, TimeoutError } from "e2b";
import { create, output, sleepersBecome, waitUntil } from "./support.js";

test("output and exit codes", async (t) => {
  const { commands } = await create(t);
  const { stdout, stderr, exitCode } = await commands.run("echo out; echo err >&2");
  assert.deepEqual([stdout, stderr, exitCode], ["out\n", "err\n", 0]);
  await assert.rejects(
    commands.run("exit 3"),
    (e) => e instanceof CommandExitError && e.exitCode === 3,
  );
});

test("variables, folders and users", async (t) => {
  const sandbox = await create(t, { envs: { A: "kept", B: "old" } });
  const options = { envs: { B: "new" }, cwd: "/tmp", user: "root" };
  assert.equal(await output(sandbox, "echo $A $B $PWD $USER", options), "kept new /tmp root");
  assert.equal(await output(sandbox, "echo $PWD $(whoami)"), "/home/user user");
  await assert.rejects(sandbox.commands.run("true", { cwd: "/missing" }), InvalidArgumentError);
  await assert.rejects(sandbox.commands.run("true", { user: "stranger" }), AuthenticationError);
});

test("streamed input reaches a reconnected command piece by piece", async (t) => {
  const { commands } = await create(t);
  const first = await commands.run("cat", { background: true, stdin: true });
  await first.disconnect();
  let seen = "";
  const second = await commands.connect(first.pid, { onStdout: (text) => void (seen += text) });
  const input = commands.streamInput(first.pid);
  await input.send("one ");
  await waitUntil(() => seen === "one ");
  await input.close();
  await commands.sendStdin(first.pid, "two");
  await commands.closeStdin(first.pid);
  assert.equal((await second.wait()).stdout, "one two");
});

test("kill ends all descendants", async (t) => {
  const sandbox = await create(t);
  const handle = await sandbox.commands.run("(setsid sleep 600 &); sleep 600", {
    background: true,
  });
  await sleepersBecome(sandbox, 2);
  assert.deepEqual(
    (await sandbox.commands.list()).map((p) => p.pid),
    [handle.pid],
  );
  assert.equal(await handle.kill(), true);
  await assert.rejects(handle.wait(), CommandExitError);
  await sleepersBecome(sandbox, 0);
  assert.equal(await handle.kill(), false);
});

test("a timeout ends the command", async (t) => {
  const sandbox = await create(t);
  await assert.rejects(sandbox.commands.run("sleep 600", { timeoutMs: 1000 }), TimeoutError);
  await sleepersBecome(sandbox, 0);
});

test("large output", async (t) => {
  const sandbox = await create(t);
  const text = await output(sandbox, `python -c 'print("€" * 3_000_000)'`);
  assert(text === "€".repeat(3_000_000), `got ${text.length} characters`);
});

test("a terminal", async (t) => {
  const { pty } = await create(t);
  let screen = "";
  const onData = (bytes) => void (screen += Buffer.from(bytes));
  const terminal = await pty.create({ cols: 80, rows: 24, onData });
  await pty.sendInput(terminal.pid, Buffer.from("stty size\n"));
  await waitUntil(() => screen.includes("24 80"));
  await pty.resize(terminal.pid, { cols: 132, rows: 50 });
  await pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  assert.equal((await terminal.wait()).exitCode, 0);
  assert.match(screen, /50 132/);
});
