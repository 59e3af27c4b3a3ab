PRAGMA application_id = 1282099058;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE hosts(id INTEGER PRIMARY KEY, name NOT NULL UNIQUE, space INTEGER NOT NULL);
CREATE TABLE prepared(id INTEGER PRIMARY KEY, name NOT NULL UNIQUE, note NOT NULL, timestamp,
                        priority, work, restarts, home, since_us, holds, host INTEGER NOT NULL DEFAULT 0);
INSERT INTO "prepared" VALUES(-1756330187395432446,'transfer','move 5 to the café',1,7,0,0,0,1798354611064969,3,0);
INSERT INTO "prepared" VALUES(-1756330187395432445,'audit',X'FE00',2,0,0,0,2,1798354611112969,1,0);
CREATE TABLE prepared_holds(txn, position, site, name, mode, count, token, since_us,
                              PRIMARY KEY (txn, position)) WITHOUT ROWID;
INSERT INTO "prepared_holds" VALUES(-1756330187395432446,1,0,'account:1','X',1,1,1798354611092969);
INSERT INTO "prepared_holds" VALUES(-1756330187395432446,2,1,'ledger','IX',1,1,1798354611092969);
INSERT INTO "prepared_holds" VALUES(-1756330187395432446,3,0,X'00FF','S',1,1,1798354611092969);
INSERT INTO "prepared_holds" VALUES(-1756330187395432445,1,2,'books','U',1,1,1798354611112969);
CREATE TABLE resolved(seq INTEGER PRIMARY KEY, txn, name, outcome, at_us);
INSERT INTO "resolved" VALUES(1,-1756330187395432444,'paid','commit',1798354611136969);
INSERT INTO "resolved" VALUES(2,-1756330187395432443,'void','rollback',1798354611180969);
CREATE TABLE settings(key TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
INSERT INTO "settings" VALUES('coordinator','east');
INSERT INTO "settings" VALUES('deadlock','centralized');
INSERT INTO "settings" VALUES('max_mb','64');
INSERT INTO "settings" VALUES('token_ceiling',1000000);
INSERT INTO "settings" VALUES('victim','least-work');
CREATE TABLE sites(id INTEGER PRIMARY KEY, name NOT NULL UNIQUE, up INTEGER NOT NULL,
                     host INTEGER NOT NULL DEFAULT 0);
INSERT INTO "sites" VALUES(1,'east',1,0);
INSERT INTO "sites" VALUES(2,'west',0,0);
COMMIT;
