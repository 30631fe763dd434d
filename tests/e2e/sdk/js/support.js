import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox } from "e2b";

for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"]) {
  assert(process.env[name], `without ${name} the SDK calls E2B's own service: use tools/e2e`);
}

// A sandbox that is killed after test `t`.
export async function create(t, options) {
  const sandbox = await Sandbox.create(options);
  t.after(() => sandbox.kill());
  return sandbox;
}

export async function output(sandbox, command, options) {
  return (await sandbox.commands.run(command, options)).stdout.trim();
}

export async function waitUntil(probe) {
  const deadline = Date.now() + 30_000;
  while (!(await probe())) {
    assert(Date.now() < deadline, `waited 30 s for ${probe}`);
    await sleep(50);
  }
}

export function sleepersBecome(sandbox, count) {
  return waitUntil(async () => Number(await output(sandbox, "pgrep -cx sleep; true")) === count);
}
