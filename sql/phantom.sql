-- A phantom deadlock, one message at a time, and how confirmation prevents it:
--   sqlite3 -cmd '.load build/lockgraph' < sql/phantom.sql
.mode box --wrap 0

SELECT lock_add_site('paris') + lock_add_site('lima') AS sites_added;
SELECT lock_config('deadlock', 'centralized') AS deadlock,
       lock_config('delivery', 'manual') AS delivery, lock_config('confirm', 0) AS confirm;
CREATE TEMP VIEW pending AS
SELECT id, kind, source, target, body ->> '$.queues[0].waiters[0].txn' AS waiter,
       body ->> '$.queues[0].holders[0].txn' AS holder, body ->> 'victim' AS victim
FROM lock_messages WHERE state = 'pending';

SELECT lock_begin('T1') AS older, lock_begin('T2') AS younger;
SELECT lock_request('T1', 'a', 'X', 'paris') AS T1, lock_request('T2', 'b', 'X', 'lima') AS T2;

.print "\nT1 waits for T2, and lima reports it. The report is slow."
SELECT lock_request('T1', 'b', 'X', 'lima') AS T1;
SELECT * FROM pending;

.print "\nT1 gives up, and only then does T2 wait for T1. There never is a cycle."
SELECT lock_withdraw('T1', 'b', 'lima') AS withdrawn, lock_request('T2', 'a', 'X', 'paris') AS T2;
SELECT waiter, blocker, site FROM lock_waits;

.print "\nThe stale report arrives, and the coordinator polls paris"
SELECT lock_deliver(1) AS pending;
SELECT * FROM pending;

.print "\nWith the answer from paris it sees both edges, and T2 is aborted for nothing"
SELECT lock_deliver(3) AS after_poll, lock_deliver(4) AS after_answer;
SELECT * FROM pending WHERE kind = 'abort';
WITH RECURSIVE drain(pending) AS (SELECT 1 UNION ALL SELECT lock_deliver() FROM drain WHERE pending)
SELECT min(pending) AS pending FROM drain;
SELECT victim, phantom FROM lock_deadlocks;

.print "\nThe same schedule with confirmation: lima denies its edge, and nobody is aborted"
SELECT lock_rollback('T1') + lock_rollback('T2') AS ended, lock_config('confirm', 1) AS confirm;
SELECT lock_begin('T3') AS older, lock_begin('T4') AS younger;
SELECT lock_request('T3', 'a', 'X', 'paris') AS T3, lock_request('T4', 'b', 'X', 'lima') AS T4;
SELECT lock_request('T3', 'b', 'X', 'lima') AS T3, lock_withdraw('T3', 'b', 'lima') AS withdrawn,
       lock_request('T4', 'a', 'X', 'paris') AS T4;
WITH RECURSIVE drain(pending) AS (SELECT 1 UNION ALL SELECT lock_deliver() FROM drain WHERE pending)
SELECT min(pending) AS pending FROM drain;
SELECT kind, source, target FROM lock_messages WHERE kind IN ('confirm', 'retry');
SELECT txn, state FROM lock_transactions WHERE txn IN ('T3', 'T4');
