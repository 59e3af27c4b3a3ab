import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as yieldTurn } from "node:timers/promises";
import { lock } from "lockgraph";
import { assertNothingLeft, count, hold, never, rejects, space, until, value } from "./kit.mjs";

test("as many work at once as there are permits, with tokens in arrival order", async () => {
  const connections = space().slice(0, 2);
  let [working, most] = [0, 0];
  const work = async (token) => {
    most = Math.max(most, ++working);
    await yieldTurn();
    working -= 1;
    return token;
  };
  const tokens = await Promise.all(
    Array.from({ length: 300 }, (_, task) =>
      lock(connections[task % 2], "encoders", { permits: 3 }, work),
    ),
  );
  assert.equal(most, 3);
  assert.ok(tokens.every((token, task) => task === 0 || token > tokens[task - 1]));
  assertNothingLeft(connections[0]);
});

test("a permit goes back inside an SQL transaction, and is the one that SQL takes", async () => {
  const [db, other] = space();
  assert.ok(value(other, "lock_try_permit('a', 2)"));
  db.exec("BEGIN");
  const holder = await hold(db, "a", { permits: 2 });
  assert.equal(value(other, "lock_try_permit('a', 2)"), 0);
  await rejects(lock(db, "a", { permits: 2, timeoutMs: 5 }, never), "timeout");
  await holder.end();
  assert.ok(value(other, "lock_try_permit('a', 2)"));
  db.exec("COMMIT");
  assertNothingLeft(db);
});

test("a nested call is deadlocked only once every holder is", async () => {
  const [db, other] = space();
  const gate = Promise.withResolvers();
  const twice = (on, before) =>
    lock(on, "a", { permits: 2 }, async () => {
      await before;
      return lock(on, "a", { permits: 2 }, () => "done");
    }).catch((error) => error.word);
  const outcomes = [twice(other, gate.promise), twice(db)];
  await until(() => count(db, "waiting") === 2);
  assert.equal(value(db, "count(*) FROM lock_deadlocks"), 0);
  gate.resolve();
  assert.deepEqual(await Promise.all(outcomes), ["deadlock", "done"]);
  assertNothingLeft(db);
});

test("permits that make no sense are refused", async () => {
  const [db] = space();
  for (const permits of [0, -1, 1.5, NaN, Infinity, 65_001, "3", null]) {
    await rejects(lock(db, "a", { permits }, never), "invalid", /permits must be/);
  }
  await rejects(lock(db, "a", { permits: 2, mode: "S" }, never), "invalid", /not both/);
  const holder = await hold(db, "a", { permits: 2 });
  await rejects(lock(db, "a", { permits: 3 }, never), "invalid");
  await rejects(lock(db, "a", never), "invalid");
  await holder.end();
  assertNothingLeft(db);
});
