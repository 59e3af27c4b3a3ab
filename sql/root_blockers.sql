-- Who is blocking whom. A root blocker is waited for and waits for nobody, so it is the one to look
-- at, or to give to lock_kill().
--   sqlite3 -cmd '.load build/lockgraph' -cmd '.read sql/root_blockers.sql' app.db \
--     'SELECT * FROM root_blockers'
CREATE TEMP VIEW IF NOT EXISTS root_blockers AS
WITH RECURSIVE
  edge AS MATERIALIZED (SELECT waiter, blocker, name, since FROM lock_waits),
  root AS (
    SELECT blocker AS txn, json_group_array(DISTINCT CAST(name AS TEXT)) AS names,
           min(since) AS blocking_since
    FROM edge WHERE blocker NOT IN (SELECT waiter FROM edge) GROUP BY blocker),
  behind(root, txn) AS (
    SELECT txn, txn FROM root
    UNION
    SELECT root, waiter FROM behind JOIN edge ON blocker = behind.txn)
SELECT txn, blocked, names, blocking_since, state, host, pid, program, label
FROM root
JOIN (SELECT root AS txn, count(*) - 1 AS blocked FROM behind GROUP BY root) USING (txn)
LEFT JOIN lock_transactions USING (txn)
ORDER BY blocked DESC, blocking_since;
