import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { Volume, VolumePathNotFoundError } from "e2b";
import { create } from "./support.js";

test("a volume's content, and a sandbox's metrics", async (t) => {
  const volume = await Volume.create(`js-${randomBytes(6).toString("hex")}`);
  t.after(() => Volume.destroy(volume.volumeId));
  const [sandbox] = await Promise.all([create(t), volume.makeDir("/a/b", { force: true })]);
  const data = randomBytes(1 << 20);
  assert.equal((await volume.writeFile("/a/f", new Blob([data]).stream())).size, data.length);
  const again = await Volume.connect(volume.volumeId);
  assert(data.equals(await again.readFile("/a/f", { format: "bytes" })));
  assert.deepEqual(
    (await volume.list("/a")).map((entry) => entry.type),
    ["directory", "file"],
  );
  await assert.rejects(volume.readFile("/none"), VolumePathNotFoundError);
  assert.equal((await sandbox.getMetrics())[0].cpuCount, 2);
});
