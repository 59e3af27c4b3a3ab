/** Locks with deadlock detection for every process that opens one SQLite database. */

import { fileURLToPath } from "node:url";
import type { Database, Name } from "./driver.js";
import { LockError } from "./errors.js";
import { Locks, type Work } from "./locks.js";
import { type LockOptions, parse } from "./options.js";

export type { ErrorWord } from "./errors.js";
export type { Mode } from "./options.js";
export type { Database, LockOptions, Name, Work };
export { LockError };

const loaded = new WeakMap<Database, Locks>();

/** The extension's file, for any driver's `loadExtension()`. */
export function getLoadablePath(): string {
  const endings: Record<string, string> = { win32: "dll", darwin: "dylib" };
  return fileURLToPath(new URL(`lockgraph.${endings[process.platform] ?? "so"}`, import.meta.url));
}

/** Loads the extension. With node:sqlite, open the database with `{ allowExtension: true }`. */
export function load(db: Database): void {
  db.loadExtension(getLoadablePath());
  if (!loaded.get(db)?.isUsable) loaded.set(db, new Locks(db));
}

/**
 * Waits for a lock without blocking the event loop, holds it while `work` runs, and gives the
 * result. Each call is an owner of its own, so calls on one connection exclude each other too.
 */
export function lock<Result>(db: Database, name: Name, work: Work<Result>): Promise<Result>;
export function lock<Result>(
  db: Database,
  name: Name,
  options: LockOptions | undefined,
  work: Work<Result>,
): Promise<Result>;
export async function lock<Result>(
  db: Database,
  name: Name,
  optionsOrWork: LockOptions | Work<Result> | undefined,
  lastWork?: Work<Result>,
): Promise<Result> {
  const [options = {}, work] =
    typeof optionsOrWork === "function" && lastWork === undefined
      ? [{}, optionsOrWork]
      : [optionsOrWork as LockOptions | undefined, lastWork];
  if (typeof work !== "function") {
    throw new LockError("invalid", "the last argument must be the function to run under the lock");
  }
  const locks = loaded.get(db);
  if (!locks) throw new LockError("invalid", "call load(db) before lock(db, ...)");
  return locks.run(parse(name, options), options, work);
}
