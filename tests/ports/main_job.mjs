// Two calls deadlock through the npm package that is installed beside this file.
import { writeFileSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { load, lock } from "lockgraph";

const db = new DatabaseSync("app.db", { allowExtension: true });
load(db);
const both = Promise.withResolvers();
let holders = 0;
const take = (first, second) =>
  lock(db, first, async () => {
    if (++holders === 2) both.resolve();
    await both.promise;
    return lock(db, second, () => "granted");
  }).catch((error) => error.word);
const outcomes = await Promise.all([take("a", "b"), take("b", "a")]);
// Under Wine, Node cannot print to a pipe.
writeFileSync("outcomes", outcomes.sort().join(" "));
