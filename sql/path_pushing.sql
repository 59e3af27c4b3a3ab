-- A deadlock over three sites, found by pushing a path of waits from site to site:
--   sqlite3 -cmd '.load build/lockgraph' < sql/path_pushing.sql
.mode box --wrap 0

SELECT lock_add_site('paris') + lock_add_site('lima') + lock_add_site('oslo') AS sites_added;
SELECT lock_config('deadlock', 'path-pushing') AS deadlock;
SELECT lock_begin('T1') AS oldest, lock_begin('T2') AS middle, lock_begin('T3') AS youngest;

.print "\nEach takes the stock at its home"
SELECT lock_request('T1', 'stock', 'X', 'paris') AS T1,
       lock_request('T2', 'stock', 'X', 'lima') AS T2,
       lock_request('T3', 'stock', 'X', 'oslo') AS T3;

.print "\nEach asks for the next site's. No site sees more than one edge."
SELECT lock_request('T1', 'stock', 'X', 'lima') AS T1,
       lock_request('T2', 'stock', 'X', 'oslo') AS T2,
       lock_request('T3', 'stock', 'X', 'paris') AS T3;

.print "\nA path moves only towards older transactions, so only T3's gets round"
SELECT kind, source, target,
       body ->> '$.path[0].waiter' || ' > ' ||
       (SELECT group_concat(value ->> 'blocker', ' > ') FROM json_each(body, '$.path')) AS path
FROM lock_messages;

.print "\nThe outcome"
SELECT method, victim, messages, phantom FROM lock_deadlocks;
