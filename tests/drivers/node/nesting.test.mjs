import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as yieldTurn } from "node:timers/promises";
import { lock } from "lockgraph";
import { assertNothingLeft, count, hold, never, rejects, space, until, value } from "./kit.mjs";

for (const victim of ["youngest", "fewest-locks", "least-work", "lowest-priority"]) {
  test(`opposite orders cost one inner call, by ${victim}`, async () => {
    const [db, other] = space();
    value(db, "lock_config('victim', ?)", victim);
    const both = (on, first, second) =>
      lock(on, first, async (token) => {
        await yieldTurn();
        const outcome = await lock(on, second, () => "done").catch((error) => error.word);
        assert.equal(value(on, "lock_check(?, ?)", first, token), 1);
        return outcome;
      });
    const outcomes = await Promise.all([both(db, "a", "b"), both(other, "b", "a")]);
    assert.deepEqual(outcomes.sort(), ["deadlock", "done"]);
    assertNothingLeft(db);
  });
}

test("asking for an outer call's lock is a deadlock, unless detached", async () => {
  const [db, other] = space();
  let later;
  await lock(db, "a", async () => {
    await lock(db, "b", () => rejects(lock(other, "a", never), "deadlock"));
    later = lock(db, "a", { detached: true }, () => "later");
  });
  assert.equal(await later, "later");
  assertNothingLeft(db);
});

test("inner calls exclude each other, and their waits leave nothing with the outer", async () => {
  const [db] = space();
  let inside = 0;
  const work = async () => {
    assert.equal(++inside, 1);
    await yieldTurn();
    inside -= 1;
  };
  await lock(db, "outer", async () => {
    await Promise.all([1, 2, 3].map(() => lock(db, "inner", work)));
    assert.equal(count(db, "granted") + count(db, "waiting"), 1);
  });
});

test("a call that outlives the one around it goes on waiting", async () => {
  const [db] = space();
  const holder = await hold(db, "b");
  const [inner] = await lock(db, "a", () => [lock(db, "b", () => "inner")]);
  await holder.end();
  assert.equal(await inner, "inner");
  assertNothingLeft(db);
});

for (const scheme of ["edge-chasing", "path-pushing", "centralized", "wait-die"]) {
  test(`random nested calls at two sites never overlap, and all end, by ${scheme}`, async (t) => {
    let seed = Number(process.env.LOCKGRAPH_SEED ?? 1);
    t.diagnostic(`seed ${seed}`);
    const random = (below) => {
      seed = (seed * 48271) % 2147483647;
      return seed % below;
    };
    const dbs = space().slice(0, 2);
    value(dbs[0], "lock_add_site('far'), lock_config('deadlock', ?)", scheme);
    const holders = Array.from({ length: 6 }, () => []);
    let aborts = 0;
    const nest = ([name, ...rest]) => {
      const options = { mode: random(3) ? "X" : "S", site: name % 2 ? "far" : "local" };
      return lock(dbs[random(2)], name, options, async () => {
        assert.ok(holders[name].every((mode) => mode === "S" && options.mode === "S"));
        holders[name].push(options.mode);
        try {
          await yieldTurn();
          if (rest.length > 0) await nest(rest);
        } finally {
          holders[name].pop();
        }
      });
    };
    const task = async () => {
      for (let done = 0; done < 10; await yieldTurn()) {
        try {
          await nest([...new Set([random(6), random(6), random(6)])]);
          done += 1;
        } catch (error) {
          if (!error.aborted) throw error;
          aborts += 1;
        }
      }
    };
    await Promise.all(Array.from({ length: 5 }, task));
    assert.ok(aborts > 0);
    assertNothingLeft(dbs[0]);
  });
}

test("a lock stays until the SQL transaction that its work left open has ended", async () => {
  const [db, other] = space();
  const add = () => db.exec("UPDATE counter SET n = n + 1");
  db.exec("BEGIN");
  await lock(db, "n", add);
  const seen = lock(other, "n", () => value(other, "n FROM counter"));
  await Promise.all([lock(db, "n", add), lock(db, "n", { mode: "S" }, add), lock(db, "n", add)]);
  assert.equal(count(db, "waiting"), 1);
  db.exec("COMMIT");
  assert.equal(await seen, 4);
  assertNothingLeft(db);
});

test("of two locks kept for a transaction the stronger stays, and can be upgraded", async () => {
  const [db, other] = space();
  db.exec("BEGIN");
  const holders = [await hold(db, "n", { mode: "U" }), await hold(db, "n", { mode: "S" })];
  for (const holder of holders) await holder.end();
  assert.equal(value(other, "lock_try('n', 0, 'U')"), 0);
  value(other, "lock_acquire('n', 0, 'S')");
  await rejects(lock(db, "n", { timeoutMs: 1 }, never), "timeout");
  value(other, "lock_release('n')");
  assert.equal(await lock(db, "n", () => "upgraded"), "upgraded");
  db.exec("ROLLBACK");
  await until(() => count(db, "granted") === 0);
});

test("a cycle through a lock kept for a transaction is a deadlock", async () => {
  const [db, other] = space();
  db.exec("BEGIN");
  await lock(db, "a", () => {});
  const rival = lock(other, "b", () => lock(other, "a", () => "rival"));
  await until(() => count(other, "waiting") > 0);
  await rejects(lock(db, "b", never), "deadlock");
  db.exec("ROLLBACK");
  assert.equal(await rival, "rival");
});
