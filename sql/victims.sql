-- One cycle, and the four victim policies choosing four different victims:
--   sqlite3 -cmd '.load build/lockgraph' < sql/victims.sql
.mode box --wrap 0

SELECT lock_config('detect', 'manual') AS detect;

-- T1 matters least, T2 has done the least, T3 holds the least, and T4 is the youngest.
SELECT lock_begin('T1', -1), lock_begin('T2'), lock_begin('T3'), lock_begin('T4');
SELECT lock_work('T1', 50) AS T1, lock_work('T2', 1) AS T2, lock_work('T3', 50) AS T3,
       lock_work('T4', 50) AS T4;
SELECT count(lock_request(column1, column2)) AS held
FROM (VALUES ('T1', 'a'), ('T1', 'a2'), ('T2', 'b'), ('T2', 'b2'), ('T3', 'c'),
             ('T4', 'd'), ('T4', 'd2'));
SELECT lock_request('T1', 'b') AS T1, lock_request('T2', 'c') AS T2,
       lock_request('T3', 'd') AS T3, lock_request('T4', 'a') AS T4;
SELECT txn, priority, work, locks FROM lock_transactions WHERE txn LIKE 'T_' ORDER BY txn;

.print "\nWhom each policy would abort"
.mode list
.headers off
SELECT lock_config('victim', 'youngest');
SELECT '  ' || victim FROM lock_cycles;
SELECT lock_config('victim', 'fewest-locks');
SELECT '  ' || victim FROM lock_cycles;
SELECT lock_config('victim', 'least-work');
SELECT '  ' || victim FROM lock_cycles;
SELECT lock_config('victim', 'lowest-priority');
SELECT '  ' || victim FROM lock_cycles;

.print "\nResolve it by the last"
SELECT lock_detect();
