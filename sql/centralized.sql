-- A deadlock over three sites, found by a coordinator that gathers every site's graph:
--   sqlite3 -cmd '.load build/lockgraph' < sql/centralized.sql
.mode box --wrap 0

SELECT lock_add_site('paris') + lock_add_site('lima') + lock_add_site('oslo') AS sites_added;
SELECT lock_config('deadlock', 'centralized') AS deadlock,
       lock_config('coordinator', 'local') AS coordinator;
SELECT lock_begin('T1') AS oldest, lock_begin('T2') AS middle, lock_begin('T3') AS youngest;

.print "\nEach takes the stock at its home"
SELECT lock_request('T1', 'stock', 'X', 'paris') AS T1,
       lock_request('T2', 'stock', 'X', 'lima') AS T2,
       lock_request('T3', 'stock', 'X', 'oslo') AS T3;

.print "\nEach asks for the next site's. No site sees more than one edge."
SELECT lock_request('T1', 'stock', 'X', 'lima') AS T1,
       lock_request('T2', 'stock', 'X', 'oslo') AS T2,
       lock_request('T3', 'stock', 'X', 'paris') AS T3;

.print "\nThe new wait is reported, and the coordinator polls the other sites"
SELECT kind, source, target, body ->> '$.queues[0].waiters[0].txn' AS waiter,
       body ->> '$.queues[0].holders[0].txn' AS holder, body ->> 'victim' AS victim
FROM lock_messages;

.print "\nThe outcome"
SELECT method, victim, messages, phantom FROM lock_deadlocks;

.print "\nThe coordinator is a single point of failure: while it is stopped, a cycle stands"
SELECT lock_stop_site('local') AS stopped;
SELECT lock_request('T2', 'stock', 'X', 'paris') AS T2;
SELECT members FROM lock_cycles;

.print "\nWith 'auto', the next site takes over"
SELECT lock_config('coordinator', 'auto') AS coordinator;
SELECT victim FROM lock_deadlocks;
