-- A delete at two sites whose coordinator fails after it has prepared.
-- With the extension loaded: .read sql/in_doubt.sql
.mode box --wrap 0

SELECT lock_add_site('jakarta') AS jakarta, lock_add_site('bandung') AS bandung;

.print The coordinator locks customer 7 at both sites, and prepares.
SELECT lock_begin('delete-7') AS txn,
       lock_request('delete-7', 'customer:7', 'X', 'jakarta') AS jakarta,
       lock_request('delete-7', 'customer:7', 'X', 'bandung') AS bandung;
SELECT lock_prepare('delete-7', 'DELETE FROM customer WHERE id = 7') AS prepared;

.print While it lives, a reader waits for it.
SELECT lock_begin('report') AS txn, lock_request('report', 'customer:7', 'S', 'bandung') AS bandung;

.print It fails. lock_abandon does what its death would do.
SELECT lock_abandon('delete-7') AS abandoned;
SELECT txn, state, locks, note FROM lock_transactions WHERE txn = 'delete-7';

.print The reader and any new request are told why, and nobody can take its locks.
SELECT lock_wait('report');
SELECT lock_acquire('customer:7', -1, 'X', 'jakarta');
SELECT lock_kill('delete-7');

.print Other names at the same site go on working.
SELECT lock_request('report', 'customer:8', 'S', 'jakarta') AS jakarta;

.print An operator finishes the delete that the note describes, and commits. Bandung is down.
SELECT lock_stop_site('bandung') AS stopped, lock_commit('delete-7') AS committed;
SELECT lock_rollback('delete-7');

.print Bandung returns with the lock free.
SELECT lock_start_site('bandung') AS started,
       lock_request('report', 'customer:7', 'S', 'bandung') AS bandung;
SELECT site, name, txn, mode, state FROM lock_table;
SELECT lock_commit('report') AS committed;
