-- Three lamps on one wall panel. A command to the panel carries all three, and a scene sends three
-- requests before the panel has reported anything new:
--   sqlite3 -cmd '.load build/lockgraph' < sql/switches.sql
.mode box --wrap 0

.print 'With a plain read and write, each request starts from the last report.'
CREATE TABLE panel(reported INTEGER);
CREATE TABLE outbox(lamp INTEGER, mask INTEGER);
INSERT INTO panel VALUES (0);
INSERT INTO outbox SELECT 1, reported | 1 FROM panel;
INSERT INTO outbox SELECT 2, reported | 2 FROM panel;
INSERT INTO outbox SELECT 3, reported | 4 FROM panel;
SELECT lamp, (mask >> 2 & 1) || (mask >> 1 & 1) || (mask & 1) AS bits FROM outbox;
.print 'The last command turns lamps 1 and 2 off again.'

.print
.print 'With guarded sets, each request also sees those that are not yet confirmed.'
SELECT switch_add('hall', 3, '0b000') AS added;
SELECT switch_set('hall', 1, 'on') AS mask;
SELECT switch_next('hall') AS send;
SELECT switch_set('hall', 2, 'on') AS mask;
UPDATE switch_state SET is_on = 1 WHERE device = 'hall' AND channel = 3;
SELECT * FROM switch_state;

.print 'The panel answers the first command, and one more carries the rest.'
SELECT switch_report('hall', '0b001', 1) AS taken;
SELECT switch_next('hall') AS send;
SELECT switch_report('hall', '0b111', 3) AS taken;
SELECT seq, bits, state FROM switch_commands;

.print 'Someone turns lamp 1 off at the wall. The next command leaves it off.'
SELECT switch_report('hall', '0b110') AS taken;
SELECT switch_scene('{"hall": {"3": false}}') AS masks;
SELECT * FROM switch_state;
