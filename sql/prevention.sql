-- Wait-die beside wound-wait. Both abort the younger, but at different moments:
--   sqlite3 -cmd '.load build/lockgraph' < sql/prevention.sql
.mode box --wrap 0

.print "Wait-die: the older may wait, and the younger dies when it asks"
SELECT lock_config('deadlock', 'wait-die') AS deadlock;
SELECT lock_begin('T1') AS older, lock_begin('T2') AS younger;
SELECT lock_request('T1', 'a') AS T1, lock_request('T2', 'b') AS T2;
SELECT lock_request('T1', 'b') AS older_asks, lock_request('T2', 'a') AS younger_asks;

.print "\nWound-wait: the younger may wait, and is wounded when the older asks"
SELECT lock_config('deadlock', 'wound-wait') AS deadlock;
SELECT lock_begin('T3') AS older, lock_begin('T4') AS younger;
SELECT lock_request('T3', 'c') AS T3, lock_request('T4', 'd') AS T4;
SELECT lock_request('T4', 'c') AS younger_asks, lock_request('T3', 'd') AS older_asks;

SELECT txn, state, reason, locks FROM lock_transactions WHERE txn LIKE 'T_' ORDER BY txn;

.print "\nA restart keeps its age, so T2 now wounds the newer T3"
SELECT lock_restart('T2') AS restarted, lock_request('T2', 'c') AS T2;
SELECT method, victim FROM lock_deadlocks;
