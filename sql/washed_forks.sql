-- Why forks must stay dirty after a meal:
--   sqlite3 -cmd '.load build/lockgraph' < sql/washed_forks.sql
.mode box --wrap 0

CREATE TEMP TABLE seats(philosopher, neighbour, left_fork, right_fork);
INSERT INTO seats VALUES ('A', 'B', 'CA', 'AB'), ('B', 'C', 'AB', 'BC'), ('C', 'A', 'BC', 'CA');

.print "Naively, whoever has a fork washes it and keeps it for the next meal. A clean fork is never"
.print "handed over, so it is a plain lock. Each has washed one, and all three get hungry."
SELECT lock_config('detect', 'manual') AS detect, count(lock_begin(philosopher)) AS seated FROM seats;
SELECT philosopher, lock_request(philosopher, left_fork) AS left_fork FROM seats;
SELECT philosopher, lock_request(philosopher, right_fork) AS right_fork FROM seats;

.print "\nNobody will ever eat, unless one is aborted"
SELECT path, victims FROM lock_cycles;
SELECT sum(lock_rollback(philosopher)) AS gone FROM seats;

.print "\nBy the hygienic rule a fork is washed only as it is handed over, and a dirty one must be"
.print "handed over even by a hungry holder. The same three get hungry at once."
SELECT sum(dining_seat(philosopher)) AS seated FROM seats;
SELECT sum(dining_conflict(philosopher, neighbour)) AS forks FROM seats;
SELECT philosopher, dining_request(philosopher) AS state FROM seats;

.print "\nA eats, and asks again. Its forks are dirty now, so it goes last."
CREATE TEMP VIEW eating AS SELECT philosopher AS eating FROM dining_philosophers WHERE state = 'eating';
SELECT dining_release('A') AS released, dining_request('A') AS A;
SELECT eating, dining_release(eating) AS released FROM eating;
SELECT eating, dining_release(eating) AS released FROM eating;
SELECT * FROM dining_philosophers;
