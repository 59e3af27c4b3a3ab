-- A deadlock, made, looked at and resolved in one shell:
--   sqlite3 -cmd '.load build/lockgraph' < sql/deadlock.sql
.mode box --wrap 0

-- A cycle is normally broken the moment it forms. Leave it standing so that there is time to look.
SELECT lock_config('detect', 'manual') AS detect;

-- Named transactions never block the shell, so it can play all three.
SELECT lock_begin('T1') AS oldest, lock_begin('T2') AS middle, lock_begin('T3') AS youngest;

.print "\nEach takes one account"
SELECT lock_request('T1', 'alice') AS T1, lock_request('T2', 'bob') AS T2,
       lock_request('T3', 'carol') AS T3;

.print "\nEach asks for its neighbour's"
SELECT lock_request('T1', 'bob') AS T1, lock_request('T2', 'carol') AS T2,
       lock_request('T3', 'alice') AS T3;

.print "\nThe wait-for graph"
SELECT waiter, blocker, name, mode, kind FROM lock_waits ORDER BY waiter;

.print "\nIts cycle, and who would be aborted"
SELECT members, victim, path FROM lock_cycles;

.print "\nResolve it"
SELECT lock_detect() AS victims;
SELECT txn, state, reason, locks FROM lock_transactions WHERE txn LIKE 'T_' ORDER BY txn;

.print "\nT2 can finish now, then T1. The victim starts again with its old age."
SELECT lock_commit('T2') AS T2, lock_commit('T1') AS T1, lock_restart('T3') AS T3;
SELECT lock_request('T3', 'carol') AS carol, lock_request('T3', 'alice') AS alice;
