import assert from "node:assert/strict";
import { mkdtempSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { LockError, load, lock } from "lockgraph";

export const BUILT_IN = process.env.DRIVER === "node:sqlite";

export function openPlain(path) {
  return BUILT_IN ? new DatabaseSync(path, { allowExtension: true }) : new Database(path);
}

export function open(path) {
  const db = openPlain(path);
  load(db);
  return db;
}

/** Two connections to a new database, and its path. */
export function space() {
  const path = `${mkdtempSync("space")}/app.db`;
  const db = open(path);
  db.exec("PRAGMA synchronous = OFF; CREATE TABLE counter(n); INSERT INTO counter VALUES (0)");
  return [db, open(path), path];
}

export function value(db, sql, ...values) {
  return Object.values(db.prepare(`SELECT ${sql}`).get(...values))[0];
}

export function count(db, state) {
  return value(db, "count(*) FROM lock_table WHERE state = ?", state);
}

export async function until(condition) {
  for (const deadline = Date.now() + 30_000; !condition(); await sleep(1)) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${condition}`);
  }
}

export function rejects(promise, word, pattern = /./) {
  return assert.rejects(promise, (error) => {
    assert.ok(error instanceof LockError, error);
    assert.equal(error.word, word, error);
    assert.match(error.message, pattern);
    return true;
  });
}

/** Takes a lock. The result's end() lets the work end, and gives what lock() gave. */
export function hold(db, name, options) {
  const gate = Promise.withResolvers();
  return new Promise((resolve, reject) => {
    const done = lock(db, name, options, (token, lost) => {
      const end = () => {
        gate.resolve();
        return done;
      };
      resolve({ token, lost, end });
      return gate.promise;
    });
    done.catch(reject);
  });
}

export function assertNothingLeft(db) {
  assert.equal(value(db, "count(*) FROM lock_transactions WHERE txn NOT LIKE 'conn:%'"), 0);
}

export const never = () => assert.fail("the work ran");
