// first.mjs and second.mjs are the examples of docs/node.md.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as yieldTurn } from "node:timers/promises";
import { payOnce } from "./first.mjs";
import { open, space, value } from "./kit.mjs";
import { lockBoth } from "./second.mjs";

test("an invoice is charged once", async () => {
  open("app.db").exec("INSERT INTO invoice VALUES (1, 0), (2, 0)");
  const charged = [];
  const charge = (id) => yieldTurn(charged.push(id));
  await Promise.all([1, 2, 1, 1, 2].map((id) => payOnce(id, charge)));
  assert.deepEqual(charged, [1, 2]);
});

test("opposite orders both get through", async () => {
  const [db] = space();
  const results = [lockBoth(db, "a", "b", () => 1), lockBoth(db, "b", "a", () => 2)];
  assert.deepEqual(await Promise.all(results), [1, 2]);
  assert.equal(value(db, "value FROM lock_stats WHERE name = 'deadlocks'"), 1);
});
