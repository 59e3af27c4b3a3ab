-- Six philosophers at a round table, one message at a time:
--   sqlite3 -cmd '.load build/lockgraph' < sql/dining.sql
.mode box --wrap 0

SELECT sum(dining_seat(value)) AS seated FROM json_each('["A", "B", "C", "D", "E", "F"]');
SELECT dining_conflict('A', 'B') + dining_conflict('B', 'C') + dining_conflict('C', 'D') +
       dining_conflict('D', 'E') + dining_conflict('E', 'F') + dining_conflict('F', 'A') AS forks,
       lock_config('delivery', 'manual') AS delivery;
CREATE TEMP VIEW pending AS
SELECT id, kind, body ->> 'sender' AS sender, body ->> 'receiver' AS receiver
FROM lock_messages WHERE state = 'pending';
CREATE TEMP VIEW states AS
SELECT group_concat(philosopher || ' ' || state, ', ') AS states FROM dining_philosophers;

.print "\nEach fork starts dirty with the one seated earlier, so A has two and F has none"
SELECT * FROM dining_forks;

.print "\nA eats with no message. B and C each ask for the fork that they lack."
SELECT dining_request('A') AS A, dining_request('B') AS B, dining_request('C') AS C;
SELECT * FROM pending;

.print "\nA is eating, and only notes the request. B is hungry, but its fork is dirty:"
.print "it sends the fork, and asks for it back."
SELECT lock_deliver() AS after_one, lock_deliver() AS after_two;
SELECT * FROM pending;

.print "\nThe fork arrives clean, and C eats beside A"
SELECT lock_deliver() AS after_one, lock_deliver() AS after_two;
SELECT * FROM states;

.print "\nA finishes, and at once asks again. B keeps the clean fork until it has eaten."
SELECT dining_release('A') AS released, dining_request('A') AS A;
SELECT lock_deliver() AS after_one, lock_deliver() AS after_two;
SELECT * FROM dining_forks WHERE 'B' IN (a, b);

.print "\nC finishes, so B eats, and after B comes A"
SELECT dining_release('C') AS released, lock_deliver() AS pending;
SELECT * FROM states;
SELECT dining_release('B') AS released, lock_deliver() AS pending;
SELECT * FROM states;

.print "\nFor Graphviz: an arrow points at the one that must yield"
.mode list
.headers off
SELECT dining_dot();
