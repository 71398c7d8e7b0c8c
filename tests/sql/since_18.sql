-- Needs PostgreSQL 18.
CREATE TABLE t (id int PRIMARY KEY, a int, ratio int GENERATED ALWAYS AS (100 / a), known bool GENERATED ALWAYS AS (a IS NOT NULL), w text) /*by id*/;
CREATE TABLE u (id int, ratio int) /*by ratio*/;
INSERT INTO t (id, a, w) SELECT i, nullif(i % 4, 3), (ARRAY['$', '!', 'ß'])[i % 3 + 1] FROM generate_series(1, 9) i;
INSERT INTO u VALUES (1, 100), (2, 7), (20, NULL);

-- Virtual columns.
SELECT id, ratio, known FROM t WHERE a <> 0 ORDER BY ratio, id;
SELECT sum(ratio) FROM t;
SELECT known, count(*) FROM t GROUP BY ROLLUP (known) ORDER BY 1, 2;
SELECT u.id, t.ratio FROM u LEFT JOIN t USING (id) ORDER BY 1;
SELECT id, ratio FROM u FULL JOIN (SELECT * FROM t WHERE a > 0) s USING (id, ratio) ORDER BY 1, 2;
SELECT id FROM t WHERE EXISTS (SELECT FROM u WHERE (u.ratio > 0) = t.known) ORDER BY 1;
SELECT ratio FROM t WHERE id = 2;
UPDATE t SET (a, w) = (SELECT 5, t.known::text FROM u WHERE u.id = 1) WHERE NOT known;
UPDATE t SET a = 4 WHERE a = 0 AND known;
INSERT INTO u SELECT id, ratio FROM t;
SELECT * FROM u ORDER BY 1, 2;
ALTER TABLE t ADD CHECK (ratio < 100);
ALTER TABLE t ADD CHECK (ratio > 1), ALTER ratio SET NOT NULL;
UPDATE t SET a = NULL WHERE id < 2 AND known;
UPDATE t SET a = 100 WHERE id < 2 AND known;
ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) NOT NULL CHECK (twice < 5);
ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2), ALTER w TYPE varchar(5);
SELECT * FROM t ORDER BY id;
ANALYZE t;

-- A grouping set makes its whole expression NULL.
SELECT a, NOT a = 1, count(*) FROM t GROUP BY ROLLUP (a, a = 1) ORDER BY 1, 2, 3;
SELECT a + 1, (SELECT count(*) FROM u WHERE u.id = t.a) FROM t GROUP BY a HAVING a + 1 > 2 ORDER BY 1;

SELECT w, w COLLATE pg_unicode_fast ~ '[[:punct:]]', upper(w COLLATE pg_unicode_fast) FROM t ORDER BY id;
SELECT min(w::bytea), max(ROW(a, id)) FROM t;

UPDATE t SET id = id + 100, a = a + 1 WHERE id = 1 RETURNING old.id, new.id, old.ratio, new.ratio;
UPDATE t SET a = u.ratio FROM u WHERE u.id = t.id AND u.ratio = 7 RETURNING WITH (OLD AS o, NEW AS n) o.a, n.a, u.id;
INSERT INTO t (id, a) VALUES (3, 9), (50, 9) ON CONFLICT (id) DO UPDATE SET a = excluded.a RETURNING old.a, new.a;
DELETE FROM t WHERE id = 50 RETURNING old, new;

-- Constraints that old rows may break.
ALTER TABLE u ADD CONSTRAINT filled NOT NULL ratio NOT VALID, ADD CHECK (id > 0), ADD CHECK (id < 0) NOT ENFORCED;
SELECT count(*) FROM u WHERE ratio IS NULL;
INSERT INTO u SELECT id, NULL FROM t WHERE id = 2;
ALTER TABLE u ALTER id TYPE bigint;
ALTER TABLE u VALIDATE CONSTRAINT filled;
ALTER TABLE u ALTER ratio SET NOT NULL;
ALTER TABLE u DROP CONSTRAINT filled;
ALTER TABLE u ADD NOT NULL ratio;
DELETE FROM u WHERE ratio IS NULL;
ALTER TABLE u ADD NOT NULL ratio;
CREATE TEMP TABLE pattern (id int CONSTRAINT named NOT NULL);
CREATE TABLE copied (LIKE pattern) /*by id*/;
ALTER TABLE copied DROP CONSTRAINT named;
INSERT INTO copied SELECT NULL FROM t;

CREATE TABLE lines (w text) /*by w*/;
COPY lines FROM PROGRAM 'seq 60000; echo "\\."; seq 5' (FORMAT csv);
COPY u FROM PROGRAM 'seq -f "%g,1" 1 0.5 40000' (FORMAT csv, ON_ERROR ignore, REJECT_LIMIT 30000);
SELECT count(*), max(w) FROM lines;

SET damson.fallback = allow;
SELECT u.id, t.known FROM u LEFT JOIN t USING (id) ORDER BY 1, 2;
SELECT t FROM t ORDER BY id;
SELECT (SELECT t.twice), count(*) FROM t GROUP BY ROLLUP (twice) ORDER BY 1;

-- HAVING guards the aggregates if every grouping set has its keys
CREATE TABLE ratio (id int, x int) /*by id*/;
INSERT INTO ratio VALUES (1, 0), (2, 2), (3, 3), (4, 3);
SELECT x, id, sum(12 / x) FROM ratio GROUP BY x, ROLLUP (id) HAVING count(*) > 0 AND x + 1 > 1 ORDER BY 1, 2;
SELECT x, id, count(*) FROM ratio GROUP BY x, ROLLUP (id) HAVING id IS NULL AND x > 0 ORDER BY 1, 2;
SELECT x + 1, count(*) FROM ratio GROUP BY ROLLUP (x + 1) HAVING x + 1 IS NULL AND now() IS NOT NULL;
SELECT r.id, count(*) FROM ratio l LEFT JOIN ratio r ON l.x = r.id GROUP BY r.id, CUBE (l.x) HAVING r.id IS NULL ORDER BY 1, 2;
