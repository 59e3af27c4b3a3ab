-- Oracle's ORA-01591, with real rows: a delete at two sites, whose coordinator fails after it has
-- prepared. It makes jakarta.db and bandung.db beside the database, so open a file in a new folder.
-- With the extension loaded: .read sql/rows_in_doubt.sql
.mode box --wrap 0

CREATE TEMP VIEW folder AS
  SELECT rtrim(file, replace(file, '/', '')) AS path FROM pragma_database_list WHERE name = 'main';
ATTACH (SELECT path || 'jakarta.db' FROM folder) AS jakarta;
ATTACH (SELECT path || 'bandung.db' FROM folder) AS bandung;
CREATE TABLE jakarta.daftar(id INTEGER PRIMARY KEY, nama TEXT);
CREATE TABLE bandung.daftar(id INTEGER PRIMARY KEY, nama TEXT);
INSERT INTO jakarta.daftar VALUES (7, 'Ani'), (8, 'Budi');
INSERT INTO bandung.daftar VALUES (7, 'Ani'), (8, 'Budi');

SELECT lock_add_site('jakarta') AS jakarta, lock_add_site('bandung') AS bandung;
CREATE VIRTUAL TABLE temp.daftar_jakarta USING lock_rows(jakarta.daftar, site = jakarta);
CREATE VIRTUAL TABLE temp.daftar_bandung USING lock_rows(bandung.daftar, site = bandung);

.print The coordinator deletes row 7 at both sites. Its COMMIT only prepares.
BEGIN;
DELETE FROM daftar_jakarta WHERE id = 7;
DELETE FROM daftar_bandung WHERE id = 7;
SELECT lock_prepare_xact('delete-7', 'Ani has moved away') AS prepares;
COMMIT;
SELECT site, name, txn, mode FROM lock_table ORDER BY site, name;

.print It fails. lock_abandon does what its death would do.
SELECT lock_abandon('delete-7') AS abandoned;

.print Those two rows are refused, and the others go on working.
BEGIN;
SELECT * FROM daftar_bandung WHERE id = 7;
UPDATE daftar_jakarta SET nama = 'Ana' WHERE id = 7;
UPDATE daftar_jakarta SET nama = 'Budiman' WHERE id = 8;
COMMIT;

.print An operator commits it, which deletes both rows. That is final.
SELECT lock_commit('delete-7') AS committed;
SELECT lock_rollback('delete-7');
SELECT 'jakarta' AS site, * FROM daftar_jakarta UNION ALL SELECT 'bandung', * FROM daftar_bandung;
