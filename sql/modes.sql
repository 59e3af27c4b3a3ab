-- The six lock modes, and how a queue orders them:
--   sqlite3 -cmd '.load build/lockgraph' < sql/modes.sql
.mode box --wrap 0

CREATE TEMP TABLE modes AS SELECT value AS mode FROM json_each('["IS","IX","S","U","SIX","X"]');
SELECT lock_begin('holder') AS began;

-- The holder takes six names, each in the mode that it is named after.
SELECT sum(lock_request('holder', mode, mode) = 'granted') AS held FROM modes;

.print "\nWhich modes can be had beside a hold in each mode (1 is yes)"
-- lock_try gives 0 where it would have to wait. What it does get is released again at once.
SELECT mode AS asked,
       iif(lock_try('IS', 0, mode), lock_release('IS'), 0) AS "IS",
       iif(lock_try('IX', 0, mode), lock_release('IX'), 0) AS IX,
       iif(lock_try('S', 0, mode), lock_release('S'), 0) AS S,
       iif(lock_try('U', 0, mode), lock_release('U'), 0) AS U,
       iif(lock_try('SIX', 0, mode), lock_release('SIX'), 0) AS SIX,
       iif(lock_try('X', 0, mode), lock_release('X'), 0) AS X
FROM modes;

CREATE TEMP VIEW stock AS
SELECT txn, mode, state, position FROM lock_table WHERE name = 'stock' ORDER BY position, txn, mode;

.print "\nA late reader queues behind a waiting writer, so readers cannot starve it"
SELECT lock_request(lock_begin('editor'), 'stock', 'update') AS editor,
       lock_request(lock_begin('reader'), 'stock', 'shared') AS reader,
       lock_request(lock_begin('writer'), 'stock', 'exclusive') AS writer,
       lock_request(lock_begin('late reader'), 'stock', 'shared') AS "late reader";

.print "\nAn upgrade goes ahead of those that wait for it anyway"
SELECT lock_request('editor', 'stock', 'exclusive') AS editor;
SELECT * FROM stock;

.print "\nIt is granted when the other reader has finished"
SELECT lock_commit('reader') AS committed;
SELECT * FROM stock;
