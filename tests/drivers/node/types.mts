// Compiled against the installed package, and never run.
import { DatabaseSync } from "node:sqlite";
import Database from "better-sqlite3";
import { LockError, load, lock } from "lockgraph";

for (const db of [new DatabaseSync("app.db"), new Database("app.db")]) {
  load(db);
  (await lock(db, "a", async (token) => token)) satisfies number;
  (await lock(db, 7n, { mode: "shared" }, (_, lost) => lost.aborted)) satisfies boolean;
  (await lock(db, "encoders", { permits: 3 }, (token) => token)) satisfies number;
  // @ts-expect-error
  await lock(db, "a", { mode: "write" }, () => {});
}
LockError.from(new Error())?.aborted satisfies boolean | undefined;
// @ts-expect-error
load("app.db");
