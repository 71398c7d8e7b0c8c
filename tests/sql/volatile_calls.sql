CREATE TABLE t (id int, g int) /*by id*/;
INSERT INTO t SELECT i, i % 4 + 1 FROM generate_series(1, 200) i;

-- A WITH query runs once, even if its only use is repeated
WITH a AS (SELECT random() x FROM t), b AS NOT MATERIALIZED (SELECT * FROM a) SELECT count(*) FROM b p JOIN b q USING (x);
WITH a AS (SELECT id, random() x FROM t) SELECT count(DISTINCT x) FROM a WHERE id <= 50;

-- Equal aggregates each make their own calls
SELECT sum(random()) = sum(random()) FROM t;
SELECT count(*) FROM (SELECT max(random()) a, max(random()) b FROM t GROUP BY g ORDER BY a) s WHERE a = b;

-- A window's key is the value that is shown
SELECT count(*) FROM (SELECT k, rank() OVER (ORDER BY x) j FROM (SELECT random() x, rank() OVER (ORDER BY random()) k FROM t) a) b WHERE k = j;
SELECT count(*) FROM (SELECT rank() OVER w k, rank() OVER (ORDER BY random() DESC) j FROM t WINDOW w AS (ORDER BY random())) s WHERE k + j = 201;
SELECT sum(random()) > 0, rank() OVER (ORDER BY random()) FROM t GROUP BY g ORDER BY 2;

-- ANY is not NULL without a NULL
SET damson.fallback = allow;
SELECT count(random() > ANY (SELECT 0.5 FROM t WHERE id = 1)) FROM t;

-- A correlated subquery makes its calls for each outer row
SELECT count(DISTINCT (SELECT random() + 0 * t.g)) FROM t;
SELECT count(DISTINCT x) FROM t, LATERAL (SELECT random() + 0 * t.g AS x) s;
SELECT count(*) BETWEEN 1 AND 199 FROM t WHERE EXISTS (SELECT FROM t u WHERE u.id = t.g / 9 + 1 AND random() < 0.5);

-- Default arguments count
CREATE SEQUENCE counter;
CREATE FUNCTION drawn(x float8 DEFAULT random()) RETURNS float8 IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN x; END';
CREATE FUNCTION redrawn(unused int = 0, x float8 = drawn()) RETURNS float8 IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN x; END';
CREATE FUNCTION latest(n bigint DEFAULT currval('counter')) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN n; END';
SELECT count(*) FROM (SELECT drawn() x FROM t) s WHERE x = x;
SELECT count(*) FROM (SELECT redrawn(unused => id) x FROM t) s WHERE x = x;
SELECT count(*) FROM (SELECT nextval('counter') a, latest() b FROM t) s WHERE a = b;

-- So do the calls that inlining brings out
CREATE FUNCTION hidden() RETURNS float8 STABLE LANGUAGE sql AS 'SELECT drawn()';
CREATE FUNCTION this_number() RETURNS bigint LANGUAGE sql AS $$SELECT currval('counter')$$;
CREATE FUNCTION next_number() RETURNS bigint LANGUAGE sql AS $$SELECT nextval('counter')$$;
SELECT count(*) FROM (SELECT hidden() x FROM t) s WHERE x = x;
SELECT count(DISTINCT (SELECT hidden() + 0 * t.g)) FROM t;
SELECT count(*) FROM (SELECT nextval('counter') a, this_number() b FROM t) s WHERE a = b;
SELECT count(*) FROM (SELECT next_number() a, next_number() b FROM t) s WHERE a + 1 = b;

-- Equal window functions each make their own calls
SELECT count(*) FROM (SELECT sum(random()) OVER () a, sum(random()) OVER () b FROM t) s WHERE a = b;
RESET damson.fallback;
SELECT count(*) FROM t WHERE next_number() > 0;
SELECT count(*) FROM (SELECT drawn(id) x FROM t) s WHERE x = x;
