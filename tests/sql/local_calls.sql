-- Functions that may read tables or have effects, below joins and groupings.
CREATE TABLE t (id int, g int, w text) /*by id*/;
CREATE TABLE u (id int, g int) /*by g*/;
CREATE TABLE rate (g int, factor int) /*by factor*/;
CREATE TABLE plain (g int, label text);
CREATE TABLE calls (n int);
INSERT INTO t SELECT i, nullif(i % 5, 4), chr(97 + i % 3) FROM generate_series(1, 3000) i;
INSERT INTO u SELECT i * 7, i % 4 FROM generate_series(1, 40) i;
INSERT INTO rate VALUES (0, 0), (1, 10), (2, 20);
INSERT INTO plain VALUES (0, 'zero'), (1, 'one');
CREATE FUNCTION factor_of(wanted int) RETURNS int STABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN (SELECT sum(factor) FROM rate WHERE g = wanted); END';
CREATE FUNCTION label_of(wanted int) RETURNS text STABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN (SELECT label FROM plain WHERE g = wanted); END';
CREATE FUNCTION careful(n int) RETURNS int STABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN (SELECT max(id / n) FROM u); EXCEPTION WHEN division_by_zero THEN RETURN -1; END';
CREATE FUNCTION inverse(n int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN 12 / n; END';
CREATE FUNCTION logged(n int) RETURNS int LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO calls VALUES (n); RETURN 12 / n; END';
CREATE FUNCTION upto(n int) RETURNS SETOF int LANGUAGE plpgsql
    AS 'BEGIN RETURN QUERY SELECT g FROM rate WHERE g <= n; END';
CREATE FUNCTION plus(a int, b int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN a + coalesce(b, 0); END';
CREATE AGGREGATE total(int) (sfunc = plus, stype = int, initcond = 0);
CREATE FUNCTION calls_made() RETURNS bigint LANGUAGE sql
    AS 'WITH gone AS (DELETE FROM calls RETURNING n) SELECT count(*) FROM gone';

SELECT factor_of(g), count(*) FROM u GROUP BY 1 ORDER BY 1;
SELECT w, sum(factor_of(t.g)) FROM t JOIN u USING (id) GROUP BY w ORDER BY w;
SELECT t.id, u.g FROM t JOIN u USING (id) WHERE factor_of(u.g) = 20 AND t.id < 100 ORDER BY 1;
SELECT u.id, rate.g FROM u LEFT JOIN rate ON factor_of(u.g) = rate.factor WHERE u.id < 40 ORDER BY 1;
SELECT u.id, p.g FROM u FULL JOIN plain p ON label_of(u.g) = p.label AND u.id < 15 ORDER BY 1, 2 LIMIT 5;
SELECT g, count(*) FROM t GROUP BY g HAVING factor_of(max(g)) > 0 ORDER BY label_of(g) LIMIT 3;
SELECT id, sum(careful(g)) OVER (ORDER BY id) FROM u ORDER BY id LIMIT 5;
SELECT count(*) FROM t WHERE id IN (SELECT id FROM u WHERE label_of(g) = 'one');
SELECT id, (SELECT max(inverse(r.g) + u.g) FROM rate r WHERE r.g > 0 AND r.g < u.g) FROM u ORDER BY 1 LIMIT 4;
SELECT label_of(g) FROM u UNION SELECT w FROM t ORDER BY 1;
WITH v AS (SELECT id, factor_of(g) AS f FROM u), m AS MATERIALIZED (SELECT g, max(id) AS id FROM t GROUP BY g)
SELECT a.f, count(*), max(m.id) FROM v a JOIN v b USING (f) JOIN m ON m.g * 10 = a.f GROUP BY 1 ORDER BY 1;
SELECT sum(CASE WHEN g <> 0 THEN v END) FROM (SELECT g, inverse(g) AS v FROM t) s;
SELECT sum(inverse(g)) FILTER (WHERE g > 0), count(*) FROM t;
SELECT sum(inverse(g)) FROM t;
SELECT w, total(g) FROM t GROUP BY w ORDER BY w;
SELECT id, total(g) OVER (ORDER BY id) FROM u ORDER BY id LIMIT 4;
SELECT x, count(*) FROM u, upto(u.g) x GROUP BY x ORDER BY x;
SELECT pg_typeof(id), format_type((20 + g)::oid, NULL), count(*) FROM u GROUP BY 1, 2 ORDER BY 2;

CREATE TABLE parts (id int) PARTITION BY RANGE (id) /*by id*/;
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (100);
CREATE TABLE high PARTITION OF parts DEFAULT;
INSERT INTO parts SELECT id FROM u;
SELECT tableoid::regclass, count(*) FROM parts GROUP BY 1 ORDER BY 1;

-- A volatile function is called once for each row that reaches it, even if its value is not used.
SELECT count(*) FROM (SELECT logged(id) FROM u) s;
SELECT calls_made();
SELECT sum(v), max(v) FROM (SELECT logged(g) AS v, g FROM u) s WHERE g > 0 AND v > 4;
SELECT calls_made();
SELECT sum(CASE WHEN g > 1 THEN logged(g) ELSE 1 END), avg(nullif(logged(id), 0)) FROM u;
SELECT calls_made();
SELECT CASE logged(id) WHEN 5 THEN 'a' WHEN 1 THEN 'b' ELSE 'c' END, count(*) FROM u GROUP BY 1 ORDER BY 1;
SELECT calls_made();
SELECT count(*) FROM u WHERE logged(id) IN (3, 4, 1) OR greatest(logged(id), 7) > 8;
SELECT calls_made();
SELECT logged(id) AS v FROM u WHERE id < 30 ORDER BY v DESC;
SELECT calls_made();
WITH s AS NOT MATERIALIZED (SELECT id, logged(id) FROM u) SELECT count(*) FROM s a JOIN s b USING (id);
SELECT calls_made();
CREATE SEQUENCE counter;
SELECT count(DISTINCT n), max(n) FROM (SELECT nextval('counter') AS n FROM t) s;
SELECT count(*) FROM (SELECT CASE (random() * 0.999 - 0.5)::int + (random() < 0.5)::int WHEN 0 THEN 0 WHEN 1 THEN 1 END AS v FROM t) s WHERE v IS NULL;

-- A stable function sees what its query sees.
BEGIN;
DECLARE early CURSOR FOR SELECT sum(factor_of(g)) FROM u;
UPDATE rate SET factor = factor + 1;
FETCH early;
UPDATE rate SET factor = s.f FROM (SELECT g, max(factor_of(g) + factor_of(1)) AS f FROM u GROUP BY g) s WHERE s.g = rate.g;
COMMIT;
SELECT * FROM rate ORDER BY g;

-- These would be called for too many rows in batches.
SET damson.fallback = allow;
SELECT count(*) FROM (SELECT logged(id) FROM u ORDER BY id LIMIT 3) s;
SELECT calls_made();
SELECT sum(logged(g)) FILTER (WHERE g > 0) FROM u;
SELECT calls_made();
