-- Rows that are older than a column have its default of that time, whoever reads them.
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE DOMAIN positive AS int DEFAULT 3 CHECK (VALUE > 0);
CREATE TABLE rate (value float8) USING heap;
INSERT INTO rate VALUES (0.1::float8 + 0.2);
CREATE FUNCTION rate() RETURNS float8 STABLE LANGUAGE sql AS 'TABLE rate';
CREATE TABLE item (id int PRIMARY KEY) /*by id*/;
CREATE TABLE other (n int) /*replicated*/;
INSERT INTO item SELECT generate_series(1, 20000);
INSERT INTO item VALUES (0);
INSERT INTO other VALUES (5), (6);
SET extra_float_digits = -3;
ALTER TABLE item ADD nothing int, ADD n int NOT NULL DEFAULT 2 + 3, ADD price numeric(6, 2) DEFAULT 1.5,
    ADD note text DEFAULT 'it''s a note that is long', ADD code char(4) DEFAULT 'ab', ADD mood mood DEFAULT 'cross',
    ADD tags text[] DEFAULT '{a,"b c"}', ADD seen timestamptz DEFAULT now(), ADD rate float8 DEFAULT rate(),
    ADD big numeric DEFAULT 2.50, ADD no bool DEFAULT NULL;
RESET extra_float_digits;
ALTER TABLE item ADD IF NOT EXISTS n int DEFAULT 9;
ALTER TABLE item ADD n int;
ALTER TABLE item ADD must int NOT NULL;
ALTER TABLE item ADD small int DEFAULT 9 CHECK (small < 5);
ALTER TABLE item ADD wrong int DEFAULT 1 / 0;
SELECT count(DISTINCT seen), bool_and(seen < now()) FROM item;
ALTER TABLE item ALTER n SET DEFAULT 6, ALTER note DROP DEFAULT, ALTER seen SET DEFAULT '2020-01-01';
INSERT INTO item (id) SELECT generate_series(20001, 30000);
CREATE VIEW summary AS
SELECT n, nothing, price, note, code, rate, big, no, count(*), count(DISTINCT seen) AS times, min(mood::text) AS mood,
       min(tags[2]) AS tag
FROM item GROUP BY 1, 2, 3, 4, 5, 6, 7, 8 ORDER BY 1, 2;
TABLE summary;
SELECT count(*) FROM item WHERE n = 5;
SELECT count(*) FROM item WHERE n > 5 AND price < 2;
SELECT count(*) FROM item WHERE nothing < 1;
SELECT count(*) FROM item WHERE nothing IS NULL AND note LIKE '%long' AND id % 2 = 0;
SELECT n, count(*) FROM item JOIN other USING (n) GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM item JOIN other ON nothing = other.n;
SELECT id, n, note, mood, tags FROM item WHERE id = 77;
UPDATE item SET nothing = n WHERE id = 78;
UPDATE item SET nothing = 1 WHERE id % 1000 = 1;
CREATE INDEX ON item (n, id);
SELECT id FROM item WHERE n = 5 AND id = 99;
ANALYZE item;
SELECT most_common_vals::text FROM pg_stats WHERE tablename = 'item' AND attname = 'n';
DELETE FROM item WHERE id % 3 > 0;
VACUUM item;
TABLE summary;

-- These rewrite the table.
ALTER TABLE item ADD twice int GENERATED ALWAYS AS (id * 2) STORED, ADD level positive, ADD luck float8 DEFAULT random(),
    ADD since date DEFAULT current_date;
SELECT sum(twice), sum(level), count(DISTINCT luck) = count(*), count(DISTINCT since) FROM item;
TABLE summary;

BEGIN;
ALTER TABLE other ADD made timestamptz DEFAULT now();
SELECT count(*) FROM other JOIN item ON id < 300 WHERE made = now();
ROLLBACK;
SELECT * FROM other ORDER BY n;

CREATE TABLE log (id int, kind int) PARTITION BY LIST (kind) /*by id*/;
CREATE TABLE log_0 PARTITION OF log FOR VALUES IN (0);
CREATE TABLE log_1 PARTITION OF log FOR VALUES IN (1) USING heap;
INSERT INTO log SELECT g, g % 2 FROM generate_series(1, 20000) g;
ALTER TABLE log ADD made timestamptz DEFAULT now(), ADD who text DEFAULT 'old';
ALTER TABLE log ALTER who SET DEFAULT 'new';
INSERT INTO log VALUES (0, 0);
SELECT who, count(*), count(DISTINCT made) FROM log GROUP BY 1 ORDER BY 1;
