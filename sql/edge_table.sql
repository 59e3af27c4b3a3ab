-- Finds the deadlocks in a dump of another database's waits:
--   sqlite3 -cmd '.load build/lockgraph' < sql/edge_table.sql
.mode box --wrap 0

-- Any table or view with columns for waiter and blocker (see docs/dumps.md) will do. For a file:
--   .import --csv waits.csv waits
CREATE TEMP TABLE waits(waiter, blocker, relation);
INSERT INTO waits VALUES
  ('T1', 'T2', 'orders'), ('T2', 'T3', 'stock'), ('T3', 'T1', 'invoices'),
  ('T4', 'T1', 'invoices'),
  ('T5', 'T6', 'users'), ('T6', 'T5', 'sessions');

.print "One row for each group that waits on itself. T4 is stuck too, but on no cycle."
SELECT members, victim, path FROM lock_cycles('waits');

.print "\nWhat each victim is waiting for"
SELECT victim, blocker, relation
FROM lock_cycles('waits') JOIN waits ON waiter = victim AND blocker = path ->> 1
ORDER BY victim;
