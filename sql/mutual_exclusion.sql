-- Where everyone conflicts with everyone, one eats at a time, with no coordinator:
--   sqlite3 -cmd '.load build/lockgraph' < sql/mutual_exclusion.sql
.mode box --wrap 0

CREATE TEMP TABLE cities AS
SELECT value AS city FROM json_each('["cairo", "lima", "oslo", "paris", "quito"]');
SELECT sum(lock_add_site(city)) AS sites FROM cities;
SELECT sum(dining_seat(city, city)) AS seated FROM cities;
SELECT sum(dining_conflict(a.city, b.city)) AS forks FROM cities a JOIN cities b ON a.city < b.city;
CREATE TEMP VIEW traffic AS SELECT value AS messages_so_far FROM lock_stats WHERE name = 'messages';
CREATE TEMP VIEW eating AS SELECT philosopher AS eating FROM dining_philosophers WHERE state = 'eating';

.print "\nquito has no fork, so its first meal costs 2N - 2 messages"
SELECT dining_request('quito') AS quito, dining_release('quito') AS released;
SELECT * FROM traffic;

.print "\nThe forks stay with it, so its next meal costs none"
SELECT dining_request('quito') AS quito;
SELECT * FROM traffic;

.print "\nlima and oslo ask too, and eat one after the other"
SELECT dining_request('lima') AS lima, dining_request('oslo') AS oslo;
SELECT dining_release('quito') AS released;
SELECT * FROM eating;
SELECT dining_release('oslo') AS released;
SELECT * FROM eating;
SELECT * FROM traffic;

.print "\nWhile only those two take turns, a meal costs 2 messages, however many are seated"
SELECT dining_request('oslo') AS oslo, dining_release('lima') AS released;
SELECT * FROM eating, traffic;
SELECT dining_request('lima') AS lima, dining_release('oslo') AS released;
SELECT * FROM eating, traffic;
