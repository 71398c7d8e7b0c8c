-- A volatile condition is tested for the rows that PostgreSQL tests it for.
CREATE TABLE a (id int, x int, w text) /*by id*/;
CREATE TABLE b (id int, y int) /*by y*/;
CREATE TABLE plain (id int);
CREATE TABLE sink (id int) /*by id*/;
INSERT INTO a SELECT i, i % 4, repeat('w', i) FROM generate_series(1, 12) i;
INSERT INTO b SELECT i % 3 * 5 + 4, i FROM generate_series(1, 60) i;
INSERT INTO plain VALUES (4), (9), (10);
ANALYZE a, b, plain;
SET enable_nestloop = off;
SET enable_mergejoin = off;
CREATE SEQUENCE counter;
CREATE FUNCTION seen(n int) RETURNS boolean STRICT LANGUAGE plpgsql
    AS $$BEGIN PERFORM nextval('counter'); RETURN n > 0; END$$;
CREATE FUNCTION noticed(n int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN seen(coalesce(n, 1)); END';
CREATE FUNCTION calls() RETURNS bigint LANGUAGE plpgsql
    AS $$DECLARE n bigint = nextval('counter') - 1; BEGIN PERFORM setval('counter', 1, false); RETURN n; END$$;
CREATE VIEW joined AS SELECT a.*, y FROM a JOIN b USING (id);
CREATE VIEW renamed AS SELECT x + 0 AS z, y FROM joined;
CREATE VIEW watched AS SELECT a.*, y FROM a JOIN b USING (id) WHERE seen(x);

-- On one table of a join
SELECT count(*) FROM a JOIN b USING (id) WHERE seen(x);
SELECT calls();
SELECT count(*) FROM a JOIN b ON a.id = b.id AND seen(x) AND a.id % 2 = 1 WHERE 24 / a.id > 1;
SELECT calls();
SELECT count(*) FROM a, b WHERE a.id = b.id AND seen(x) AND seen(y) AND y < 30;
SELECT calls();
SELECT count(*) FROM plain p JOIN b USING (id) WHERE seen(p.id);
SELECT calls();
SELECT count(*) FROM a JOIN b USING (id) WHERE seen(x) AND x > (SELECT min(x) FROM a);
SELECT calls();
SELECT count(*) FROM a JOIN b USING (id) WHERE seen(x) AND now() IS NULL;
SELECT calls();
SELECT count(*) % 20 FROM a JOIN b USING (id) WHERE random() < 0.5 + 0 * x;

-- Outer joins
SELECT count(*) FROM a LEFT JOIN b USING (id) WHERE seen(x);
SELECT calls();
SELECT count(*), count(x) FROM b LEFT JOIN a ON a.id = b.id AND seen(x);
SELECT calls();
SELECT count(*) FROM b LEFT JOIN a USING (id) WHERE seen(x);
SELECT calls();
SELECT count(*) FROM b LEFT JOIN a USING (id) WHERE noticed(x);
SELECT calls();
SELECT count(*) FROM a RIGHT JOIN b USING (id) WHERE noticed(x) AND w <> '';
SELECT calls();
SELECT count(*), count(y) FROM a FULL JOIN b USING (id) WHERE seen(x);
SELECT calls();
SELECT count(*), count(y) FROM a FULL JOIN b USING (id) WHERE noticed(x);
SELECT calls();

-- Through views and WITH queries
SELECT count(*) FROM joined WHERE seen(x) AND 24 / id > 2;
SELECT calls();
SELECT count(*) FROM renamed JOIN plain ON y = id WHERE seen(z);
SELECT calls();
SELECT count(*) FROM watched WHERE 24 / id > 2;
SELECT calls();
WITH j AS (SELECT x FROM a JOIN b USING (id)) SELECT count(*) FROM j WHERE seen(x);
SELECT calls();
WITH j AS MATERIALIZED (SELECT x FROM a JOIN b USING (id)) SELECT count(*) FROM j WHERE seen(x);
SELECT calls();
SELECT count(*) FROM (SELECT x FROM joined ORDER BY y) s WHERE seen(x);
SELECT calls();
SELECT count(*) FROM (SELECT x FROM joined UNION ALL SELECT id FROM plain) s WHERE seen(x);
SELECT calls();
SELECT count(*) FROM (SELECT x FROM joined UNION SELECT y FROM b ORDER BY 1) s WHERE seen(x) AND x < 9;
SELECT calls();
SELECT count(*) FROM (SELECT x FROM a EXCEPT SELECT y FROM b) s WHERE seen(x);
SELECT calls();
SELECT count(*) FROM (SELECT DISTINCT x FROM joined) s WHERE seen(x);
SELECT calls();

-- Without columns, or with those of both tables, it is tested for the joined rows
SELECT count(*) FROM a, b WHERE nextval('counter') > 0 AND 24 / a.id + 1 > 3 AND a.id + 0 = b.id + 0;
SELECT calls();
SELECT count(*) FROM a JOIN b USING (id) WHERE seen(x + y);
SELECT calls();

-- A dearer condition comes after it
SELECT count(*) FROM a WHERE nextval('counter') > 0 AND length(btrim(w)) > 4;
SELECT calls();

-- Under fallback, a view is no obstacle either
SET damson.fallback = allow;
INSERT INTO sink SELECT y FROM renamed WHERE seen(z);
SELECT calls();
INSERT INTO sink SELECT x FROM (SELECT x FROM joined UNION ALL SELECT id FROM plain) s WHERE seen(x);
SELECT calls();
