-- Valid statements of unusual shapes.
CREATE TABLE t (id int, kind text, n int) /*by id*/;
INSERT INTO t SELECT g, 'k' || g % 3, g % 5 FROM generate_series(1, 20) g;

-- A FROM item whose arguments read the table.
SELECT * FROM unnest((SELECT array_agg(DISTINCT kind) FROM t)) ORDER BY 1;
SELECT * FROM (VALUES ((SELECT max(n) FROM t)), (9)) v ORDER BY 1;
SELECT count(*) FROM generate_series(1, (SELECT max(n) FROM t)) g JOIN t ON n = g;

-- Fields of anonymous records.
SET damson.fallback = allow;
SELECT (r).f2, (r).f1 + 1 FROM (SELECT ROW(id, kind) AS r FROM t WHERE id < 4 OFFSET 0) s ORDER BY 2;
WITH RECURSIVE walk (id, n) AS (
    SELECT id, n FROM t WHERE id = 7 UNION ALL SELECT t.id, t.n FROM t JOIN walk ON t.id = walk.n
) SEARCH BREADTH FIRST BY id SET place CYCLE id SET is_cycle USING path
SELECT * FROM walk ORDER BY place;

-- Sets as keys.
SELECT kind, generate_series(1, 2) g, count(*) FROM t GROUP BY kind, g ORDER BY 1, 2;
SELECT count(*) FROM t GROUP BY unnest(ARRAY[n, 0]) ORDER BY 1;
SELECT DISTINCT count(*) OVER (PARTITION BY generate_series(0, n)) FROM t ORDER BY 1;
RESET damson.fallback;

-- The names of temporary objects.
CREATE TEMP SEQUENCE ticket;
SELECT count(*) FROM (SELECT DISTINCT n FROM t) s WHERE n < 10 + nextval('ticket');
SELECT nextval('ticket');
SET damson.fallback = allow;
SELECT DISTINCT name FROM (SELECT 'ticket'::regclass AS name FROM t GROUP BY kind) s;
RESET damson.fallback;

-- What a trigger sees and writes around TRUNCATE.
CREATE FUNCTION refill() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    CREATE TABLE IF NOT EXISTS seen (moment text, count bigint) USING heap;
    BEGIN
        INSERT INTO t VALUES (1 / 0);
    EXCEPTION WHEN division_by_zero THEN
    END;
    INSERT INTO seen SELECT TG_WHEN, count(*) FROM t;
    INSERT INTO t VALUES (0, TG_WHEN, 0);
    RETURN NULL;
END $$;
CREATE TRIGGER first BEFORE TRUNCATE ON t EXECUTE FUNCTION refill();
CREATE TRIGGER last AFTER TRUNCATE ON t EXECUTE FUNCTION refill();
TRUNCATE t;
TABLE t;
BEGIN;
TRUNCATE t;
TRUNCATE t;
COMMIT;
TABLE t;
SELECT * FROM seen ORDER BY 1, 2;

-- A table outlives its distribution key.
CREATE TABLE keyed (a int, b int, c numeric(6, 1), PRIMARY KEY (a, b)) /*by a, b*/;
INSERT INTO keyed SELECT g, g % 4, g FROM generate_series(1, 30) g;
ALTER TABLE keyed REPLICA IDENTITY FULL, SET WITHOUT CLUSTER;
ALTER TABLE keyed DROP a, ALTER c TYPE text;
INSERT INTO keyed VALUES (1, 'new');
SELECT b, count(*), max(c) FROM keyed GROUP BY b ORDER BY b;
CREATE TABLE parted (a int, b int) PARTITION BY LIST (b) /*by a*/;
CREATE TABLE zero PARTITION OF parted FOR VALUES IN (0);
INSERT INTO parted SELECT generate_series(1, 9), 0;
ALTER TABLE parted DROP a;
CREATE TABLE one PARTITION OF parted FOR VALUES IN (1);
INSERT INTO parted VALUES (1);
SELECT b, count(*) FROM parted JOIN keyed USING (b) GROUP BY b ORDER BY b;

-- What a concurrent detach leaves of the bounds holds for bulk writes, in partitions too.
CREATE TABLE years (id int, year int CHECK (year > 0)) PARTITION BY RANGE (year) /*by id*/;
CREATE TABLE early PARTITION OF years FOR VALUES FROM (0) TO (10);
CREATE TABLE late PARTITION OF years FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
CREATE TABLE late_all PARTITION OF late FOR VALUES WITH (MODULUS 1, REMAINDER 0) PARTITION BY LIST (year);
CREATE TABLE late_11 PARTITION OF late_all FOR VALUES IN (11);
CREATE TABLE late_12 PARTITION OF late_all FOR VALUES IN (12);
INSERT INTO years VALUES (1, 1), (2, 11), (3, 12);
ALTER TABLE late_all DETACH PARTITION late_12 CONCURRENTLY;
ALTER TABLE years DETACH PARTITION early CONCURRENTLY;
ALTER TABLE years DETACH PARTITION late CONCURRENTLY;
ALTER TABLE late_all DETACH PARTITION late_11;
UPDATE early SET year = year + 50;
INSERT INTO early SELECT id, year FROM late_11;
UPDATE late_11 SET year = year + 50;
UPDATE late_12 SET id = id + 1;

-- Functions that show the OIDs within a value see the same ones for all rows
CREATE TYPE side AS ENUM ('heads', 'tails');
CREATE TABLE toss (id int, s side) /*by id*/;
INSERT INTO toss SELECT i, 'heads' FROM generate_series(1, 9) i;
SELECT bool_and(hash_array(ARRAY[s]) = hash_array('{heads}'::side[])), bool_and(array_send(ARRAY[s]) = array_send('{heads}'::side[])) FROM toss;

-- Each grouping set has only its own one of two equal keys
SET damson.fallback = allow;
SELECT id, id AS again, count(*) FROM toss WHERE id = 1 GROUP BY GROUPING SETS ((1), (2)) ORDER BY grouping(id), 1, 2;
