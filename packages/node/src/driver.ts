import { LockError } from "./errors.js";

/** A `DatabaseSync` of node:sqlite, or a `Database` of better-sqlite3. */
export type Database = {
  loadExtension(path: string): unknown;
  prepare(sql: string): Statement;
} & (
  | { readonly isTransaction: boolean }
  | { readonly inTransaction: boolean; readonly open: boolean }
);

interface Statement {
  readonly sourceSQL?: string;
  get(...values: unknown[]): unknown;
}

/** What is locked. `7`, `7n` and `"7"` are one name. */
export type Name = string | number | bigint | Uint8Array;

export type Progress = "granted" | "waiting" | "aborted";

type Query<Values extends unknown[], Result> = (...values: Values) => Result;

/** The extension's calls on one connection. None waits for a lock or reads the database. */
export class Driver {
  readonly #db: Database;
  /** Closing the connection finalizes it. */
  readonly #witness: Statement;
  readonly setting: Query<[key: string], string | number | bigint>;
  readonly begin: Query<[], string>;
  readonly request: Query<[txn: string, name: Name, mode: string, site: string], Progress>;
  readonly poll: Query<[txn: string], Progress>;
  readonly token: Query<[txn: string, name: Name, site: string], number | bigint | null>;
  readonly withdraw: Query<[txn: string, name: Name], unknown>;
  readonly rollback: Query<[txn: string], unknown>;

  constructor(db: Database) {
    this.#db = db;
    if (!("isTransaction" in db || "inTransaction" in db)) {
      throw new LockError("invalid", "db must be of better-sqlite3, or node:sqlite since 22.16");
    }
    this.#witness = db.prepare("SELECT 1");
    this.setting = this.#prepare("lock_config(?)");
    this.begin = this.#prepare("lock_begin(NULL, lock_config('priority'))");
    this.request = this.#prepare("lock_request(?, ?, ?, ?)");
    this.poll = this.#prepare("lock_wait(?, 0)");
    this.token = this.#prepare("lock_token(?, ?, ?)");
    this.withdraw = this.#prepare("lock_withdraw(?, ?)");
    this.rollback = this.#prepare("lock_rollback(?)");
  }

  /** False once the connection has been closed, even if node:sqlite has opened it again. */
  get isUsable(): boolean {
    const db = this.#db;
    if ("inTransaction" in db) return db.open;
    try {
      return this.#witness.sourceSQL !== "";
    } catch {
      return false;
    }
  }

  get inTransaction(): boolean {
    const db = this.#db;
    return this.isUsable && ("inTransaction" in db ? db.inTransaction : db.isTransaction);
  }

  #prepare<Values extends unknown[], Result>(call: string): Query<Values, Result> {
    const statement = this.#db.prepare(`SELECT ${call}`);
    return (...values) => {
      try {
        // The connection may be set to give rows as arrays.
        return Object.values(statement.get(...values) as object)[0];
      } catch (error) {
        throw LockError.from(error) ?? error;
      }
    };
  }
}
