import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { Sandbox, Template } from "e2b";
import { output } from "./support.js";

test("a template is built, tagged, used and deleted", async (t) => {
  const context = mkdtempSync(`${tmpdir()}/sandbar-context-`);
  t.after(() => rmSync(context, { recursive: true }));
  writeFileSync(`${context}/run.sh`, "echo $WHO");
  symlinkSync("run.sh", `${context}/link.sh`);
  const name = `js_${randomUUID()}`;
  const template = Template({ fileContextPath: context })
    .fromBaseImage()
    .setEnvs({ WHO: "world" })
    .copy("*.sh", "bin/", { mode: 0o755, gzip: false });

  const log = [];
  const onBuildLogs = (entry) => log.push(entry.message);
  const build = await Template.build(template, name, { tags: ["v1.0"], onBuildLogs });
  assert(log.includes("[2/2] COPY *.sh bin/"), log.join("\n"));
  assert.equal((await Template.assignTags(`${name}:v1.0`, "default")).buildId, build.buildId);

  const sandbox = await Sandbox.create(name);
  try {
    assert.equal(await output(sandbox, "bin/link.sh"), "world");
  } finally {
    await sandbox.kill();
  }
  assert(await Sandbox.deleteSnapshot(name));
  assert(!(await Template.exists(name)));
});
