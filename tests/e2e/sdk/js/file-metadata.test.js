import assert from "node:assert/strict";
import { test } from "node:test";
import { create } from "./support.js";

test("metadata moves with its file", async (t) => {
  const { files } = await create(t);
  await files.write("old", "", { metadata: { colour: "red" } });
  await files.rename("old", "new");
  assert.equal((await files.getInfo("new")).metadata.colour, "red");
});
