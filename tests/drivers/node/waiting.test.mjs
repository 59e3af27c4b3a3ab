import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { test } from "node:test";
import { setImmediate as yieldTurn } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { getLoadablePath, LockError, load, lock } from "lockgraph";
import * as kit from "./kit.mjs";

const { assertNothingLeft, count, hold, never, rejects, space, until, value } = kit;

test("gives the token and the result, and releases after a throw too", async () => {
  const [db, other] = space();
  const check = (token) => value(other, "lock_check('a', ?)", token);
  assert.equal(await lock(db, "a", check), 1);
  const mine = new RangeError();
  await assert.rejects(
    lock(db, "a", undefined, () => Promise.reject(mine)),
    (error) => error === mine,
  );
  assertNothingLeft(db);
});

test("thousands of tasks on one connection go one at a time, in arrival order", async () => {
  const [db] = space();
  const tasks = Array.from({ length: 2000 }, (_, task) => task);
  const events = [];
  const work = async (task) => {
    events.push(task);
    await yieldTurn();
    events.push(task);
  };
  await Promise.all(tasks.map((task) => lock(db, "a", () => work(task))));
  assert.deepEqual(
    events,
    tasks.flatMap((task) => [task, task]),
  );
  assertNothingLeft(db);
});

test("tasks that pass a lock around leave turns for timers", async () => {
  const [db] = space();
  let going = true;
  const loop = async () => {
    while (going) await lock(db, "a", async () => {});
  };
  setTimeout(() => (going = false), 5);
  await Promise.all([loop(), loop()]);
  assertNothingLeft(db);
});

test("readers share, and a writer keeps its place ahead of later ones", async () => {
  const [db, other] = space();
  const readers = [await hold(db, "a", { mode: "shared" }), await hold(db, "a", { mode: " s" })];
  const order = [];
  const writer = lock(other, "a", () => order.push("writer"));
  const late = lock(db, "a", { mode: "S" }, () => order.push("late"));
  assert.equal(count(db, "waiting"), 2);
  await Promise.all([writer, late, ...readers.map((reader) => reader.end())]);
  assert.deepEqual(order, ["writer", "late"]);
});

test("a timeout leaves the queue, and the default is the connection's", async () => {
  const [db, other] = space();
  value(other, "lock_acquire(7)");
  for (const name of [7, 7n, "7", Buffer.from("7"), new Uint8Array([55])]) {
    await rejects(lock(db, name, { timeoutMs: 0 }, never), "timeout");
  }
  value(db, "lock_config('timeout_ms', 20)");
  const start = performance.now();
  await rejects(lock(db, 7, never), "timeout", /"7".*20 ms/);
  assert.ok(performance.now() - start >= 20);
  assertNothingLeft(db);
});

test("a signal ends the wait with its reason, and the next waiter goes on", async () => {
  const [db] = space();
  await assert.rejects(lock(db, "a", { signal: AbortSignal.abort("early") }, never), /early/);
  const reader = await hold(db, "a", { mode: "S" });
  const control = new AbortController();
  const writer = lock(db, "a", { signal: control.signal, timeoutMs: Infinity }, never);
  const next = lock(db, "a", { mode: "S" }, () => "read");
  control.abort();
  await assert.rejects(writer, { name: "AbortError" });
  assert.equal(await next, "read");
  await reader.end();
  assertNothingLeft(db);
});

test("a signal does not take the lock from running work", async () => {
  const [db] = space();
  const control = new AbortController();
  const holder = await hold(db, "a", { signal: control.signal });
  control.abort();
  await rejects(lock(db, "a", { timeoutMs: 5 }, never), "timeout");
  await holder.end();
});

test("a killed process's lock goes to its waiter", async () => {
  const [db, , path] = space();
  const code = `const kit = await import("./kit.mjs");
    await kit.hold(kit.open(${JSON.stringify(path)}), "a");
    console.log("held");
    process.stdin.resume();`;
  const child = spawn(process.execPath, ["--input-type=module", "-e", code]);
  await once(child.stdout, "data");
  const waiter = lock(db, "a", () => "mine");
  assert.equal(count(db, "waiting"), 1);
  child.kill("SIGKILL");
  assert.equal(await waiter, "mine");
});

test("workers' tasks lose no update", async () => {
  const [db, , path] = space();
  db.exec("PRAGMA journal_mode = WAL");
  const code = `(async () => {
    const [kit, { lock }] = [await import("./kit.mjs"), await import("lockgraph")];
    const db = kit.open(${JSON.stringify(path)});
    db.exec("PRAGMA busy_timeout = 30000; PRAGMA synchronous = OFF");
    for (let task = 0; task < 40; task++) lock(db, "n", async () => {
      const n = kit.value(db, "n FROM counter");
      await new Promise(setImmediate);
      db.prepare("UPDATE counter SET n = ?").run(n + 1);
    });
  })()`;
  await Promise.all([1, 2, 3].map(() => once(new Worker(code, { eval: true }), "exit")));
  assert.equal(value(db, "n FROM counter"), 120);
});

test("a kill ends a wait, and tells running work", async () => {
  const [db, other] = space();
  const holder = await hold(db, "a");
  const waiters = [lock(db, "a", () => "first"), lock(db, "a", never)];
  value(other, "lock_kill((SELECT txn FROM lock_table WHERE position = 2))");
  await rejects(waiters[1], "killed");
  value(other, "lock_kill((SELECT txn FROM lock_table WHERE state = 'granted'))");
  await until(() => holder.lost.aborted);
  assert.deepEqual([holder.lost.reason.word, holder.lost.reason.aborted], ["killed", true]);
  await rejects(holder.end(), "killed");
  assert.equal(await waiters[0], "first");
  assertNothingLeft(db);
});

test("closing the connection ends its waits and frees its locks", async () => {
  const [db, other] = space();
  const holder = await hold(db, "a");
  const waiter = lock(db, "a", never);
  db.close();
  await assert.rejects(waiter, /not open|finalized/);
  await until(() => holder.lost.aborted);
  await assert.rejects(holder.end(), /not open|finalized/);
  assertNothingLeft(other);
  if (kit.BUILT_IN) {
    db.open();
    load(db);
    assert.equal(await lock(db, "a", () => "again"), "again");
  }
});

test("it works while the database is locked, and in the middle of a query", async () => {
  const [db, other] = space();
  other.exec("BEGIN EXCLUSIVE");
  assert.ok((await lock(db, "a", (token) => token)) > 0);
  other.exec("COMMIT");
  for (const row of db.prepare("SELECT n FROM counter").iterate()) {
    assert.equal(await lock(db, "a", () => row.n), 0);
  }
});

test("the connection's way of giving numbers and rows changes nothing", async () => {
  const [, , path] = space();
  const db = kit.BUILT_IN
    ? new (await import("node:sqlite")).DatabaseSync(path, {
        allowExtension: true,
        readBigInts: true,
        returnArrays: true,
      })
    : kit.openPlain(path).defaultSafeIntegers();
  load(db);
  assert.equal(await lock(db, "a", (token) => typeof token), "number");
});

test("bad input is refused with its cause, and leaves nothing", async () => {
  const [db, , path] = space();
  for (const [name, options, pattern] of [
    [undefined, {}, /name/],
    [{ id: 7 }, {}, /name/],
    ["", {}, /name/],
    ["a", 5000, /options/],
    ["a", { timeout: 5 }, /no option timeout/],
    ["a", { timeoutMs: "soon" }, /timeoutMs/],
    ["a", { timeoutMs: Number.NaN }, /timeoutMs/],
    ["a", { mode: "write" }, /mode/],
    ["a", { site: "mars" }, /mars/],
  ]) {
    await rejects(lock(db, name, options, never), "invalid", pattern);
  }
  await rejects(lock(db, "a", {}), "invalid", /function/);
  await rejects(lock(db, "a", never, { timeoutMs: 5 }), "invalid", /function/);
  await rejects(lock(kit.openPlain(path), "a", never), "invalid", /load\(db\)/);
  value(db, "lock_config('deadlock', 'wound-wait')");
  await rejects(lock(db, "a", never), "invalid", /wound-wait/);
  assertNothingLeft(db);
});

test("require, the path and the errors of plain SQL", () => {
  assert.equal(createRequire(import.meta.url)("lockgraph").lock, lock);
  const db = kit.openPlain(":memory:");
  db.loadExtension(getLoadablePath());
  const wordOf = (sql) => {
    try {
      value(db, sql);
    } catch (error) {
      return LockError.from(error)?.word;
    }
  };
  assert.deepEqual([wordOf("lock_release('a')"), wordOf("nonsense")], ["not_held", undefined]);
});
