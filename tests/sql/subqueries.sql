CREATE TABLE a (id int, x int, word text) /*by id*/;
CREATE TABLE b (id int, x bigint) /*by x*/;
CREATE TABLE copies (x int) /*replicated*/;
CREATE TABLE nothing (x int) /*randomly*/;
INSERT INTO a VALUES (1, 1, 'p'), (2, 2, 'q'), (3, NULL, 'q'), (4, 0, NULL), (5, 7, 'r'), (NULL, 1, 's');
INSERT INTO b VALUES (1, 1), (1, 5), (2, NULL), (2, 3), (3, 3), (9, 0), (NULL, 2);
INSERT INTO copies VALUES (1), (1), (7), (NULL);

-- IN and NOT IN have three values
SELECT id, x IN (SELECT x FROM b), x NOT IN (SELECT x FROM b WHERE x > 0), x IN (SELECT x FROM nothing) FROM a ORDER BY 1;
SELECT count(*) FROM a WHERE x NOT IN (SELECT x FROM b);
SELECT id FROM a WHERE x NOT IN (SELECT x FROM b WHERE x IS NOT NULL) ORDER BY 1;
SELECT count(*) FROM a WHERE x NOT IN (SELECT x FROM nothing);
SELECT x FROM copies WHERE x NOT IN (SELECT id FROM b WHERE id > 0) ORDER BY 1;
SELECT count(*) FROM a WHERE 4 NOT IN (SELECT x FROM b WHERE x > 0);
SELECT count(*) FROM a WHERE NULL::int NOT IN (SELECT x FROM nothing);
SELECT id, x NOT IN (SELECT x FROM b WHERE b.id = a.id) FROM a ORDER BY 1;
SELECT id, (id, x) IN (SELECT id, x FROM b), (id, x) NOT IN (SELECT id, x FROM b WHERE id > 0) FROM a ORDER BY 1;
SELECT id FROM a WHERE (x IN (SELECT x FROM b)) IS NULL ORDER BY 1;
SELECT id, x > ALL (SELECT x FROM b WHERE x > 0), x < ANY (SELECT x FROM b), x = ALL (SELECT x FROM nothing) FROM a ORDER BY 1;
SELECT id FROM a WHERE NOT x >= ALL (SELECT x FROM b WHERE b.id = a.id) ORDER BY 1;

-- EXISTS
SELECT id FROM a WHERE EXISTS (SELECT FROM b WHERE b.id = a.id AND b.x <> a.x) ORDER BY 1;
SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.id = a.id AND a.x > 1) ORDER BY 1;
SELECT id FROM a WHERE word = 's' OR EXISTS (SELECT 1 / 0 FROM b WHERE b.x = a.x LIMIT 1) ORDER BY 1;
SELECT x FROM copies c WHERE EXISTS (SELECT FROM b WHERE b.id = c.x) ORDER BY 1;
SELECT EXISTS (SELECT FROM nothing), EXISTS (SELECT count(*) FROM nothing), EXISTS (SELECT FROM b LIMIT 0);
SELECT id FROM a WHERE EXISTS (SELECT FROM b WHERE b.id = a.id GROUP BY b.id HAVING count(*) > 1) ORDER BY 1;
SELECT id FROM a WHERE EXISTS (SELECT FROM b WHERE b.id = a.id AND NOT EXISTS (SELECT FROM copies c WHERE c.x = b.x)) ORDER BY 1;

-- An aggregate over no rows still has a value
SELECT id, (SELECT count(*) FROM b WHERE b.id = a.id), (SELECT coalesce(sum(x), -1) + a.x FROM b WHERE b.id = a.id) FROM a ORDER BY 1;
SELECT id FROM a WHERE (SELECT count(DISTINCT x) FROM b WHERE b.id = a.id) = 0 ORDER BY 1;
SELECT id, (SELECT max(x) IS NULL FROM b WHERE b.id = a.id AND a.x > 1) FROM a ORDER BY 1;
SELECT id, (SELECT count(*) FROM b WHERE b.id = a.id GROUP BY b.id) FROM a ORDER BY 1;
SELECT word, count(*) FROM a GROUP BY word HAVING count(*) > (SELECT count(*) FROM b WHERE x = 0) ORDER BY 1;
SELECT x, (SELECT count(*) FROM b WHERE b.id = a.x) FROM a GROUP BY x ORDER BY 1;
SELECT sum((SELECT count(*) FROM b WHERE b.id = a.id)) FROM a;
SELECT (SELECT count(*) FROM b WHERE b.id = a.id) AS n, count(*) FROM a GROUP BY 1 ORDER BY 1;

-- One row at most, where the value is used
SELECT (SELECT x FROM b) FROM a;
SELECT id, (SELECT x FROM b WHERE b.id = a.id) FROM a ORDER BY 1;
SELECT id, (SELECT x FROM b WHERE b.id = a.id) FROM a WHERE id > 2 ORDER BY 1;
SELECT id, (SELECT x FROM b WHERE b.id = a.id) FROM a ORDER BY id DESC LIMIT 4;
SELECT id, CASE WHEN id > 2 THEN (SELECT x FROM b WHERE b.id = a.id) END FROM a ORDER BY 1;
SELECT id, to_hex(CASE WHEN id > 2 THEN (SELECT x FROM b WHERE b.id = a.id) END) FROM a ORDER BY 1;
SELECT id, random() * 0 + CASE WHEN id > 2 THEN (SELECT x FROM b WHERE b.id = a.id) END FROM a ORDER BY 1;
SELECT (SELECT x FROM b) FROM nothing;
SELECT (SELECT x FROM nothing), (SELECT x FROM b ORDER BY x LIMIT 1 OFFSET 1);

-- A subquery's errors stay behind its correlation and its guards
-- Since 17 PostgreSQL makes a join of the first, and divides in every row of b.
SELECT :SERVER_VERSION_NUM < 170000 AS keeps_subquery \gset
\if :keeps_subquery
SELECT id FROM a WHERE x IN (SELECT 5 / x FROM b WHERE b.id = a.id) ORDER BY 1;
\endif
SELECT a.id, (SELECT count(*) FROM b WHERE b.x = 5 / a.x) FROM a JOIN b other ON other.id = a.id ORDER BY 1;
SET damson.fallback = allow;
SELECT id, CASE WHEN x <> 0 THEN EXISTS (SELECT FROM b WHERE b.x = 5 / a.x) END FROM a ORDER BY 1;
SELECT id FROM a WHERE x = 0 OR 5 / x IN (SELECT x FROM b) ORDER BY 1;
SELECT id, CASE WHEN x <> 0 THEN (SELECT count(*) FROM b WHERE b.x = 5 / a.x) END FROM a ORDER BY 1;
SELECT id, (SELECT max(5 / x) FROM b WHERE b.id = a.id) FROM a ORDER BY 1;
SELECT id FROM a WHERE x IN (SELECT max(5 / x) FROM b WHERE b.id = a.id GROUP BY b.id) ORDER BY 1;

-- Outer columns among a subquery's values
SELECT id, x IN (SELECT DISTINCT a.id FROM b), x IN (SELECT a.id + b.x FROM b ORDER BY 1 LIMIT 1) FROM a ORDER BY 1;
SELECT id, (SELECT DISTINCT a.x FROM b), (SELECT a.x FROM b ORDER BY b.x LIMIT 1) FROM a ORDER BY 1;
SELECT (SELECT max(a.x) FROM b LIMIT 1) FROM a;
SET damson.fallback = error;
SELECT id, x IN (SELECT a.id FROM b ORDER BY b.x), x NOT IN (SELECT a.id - b.id FROM b WHERE b.id > 0) FROM a ORDER BY 1;

-- WITH
WITH s AS (SELECT id, sum(x) AS total FROM b GROUP BY id) SELECT p.id, q.id FROM s p JOIN s q ON p.total = q.total ORDER BY 1, 2;
WITH s AS (SELECT x FROM b), u AS (SELECT x FROM s UNION ALL SELECT x FROM s)
    SELECT count(*) FROM u WHERE x > (SELECT avg(x) FROM u);
WITH s AS (SELECT 1 AS n) SELECT (WITH s AS (SELECT count(*) AS n FROM b) SELECT n FROM s), n FROM s;
WITH unused AS (SELECT 1 / x FROM b) SELECT count(*) FROM a;

-- Subqueries that give a row
CREATE TABLE pair (id int, a int, b text) /*by id*/;
INSERT INTO pair SELECT i, nullif(i % 4, 0), chr(97 + i % 3) FROM generate_series(1, 12) i;
SELECT id, (a, b) = (SELECT a, b FROM pair o WHERE o.id = p.id + 4), (a, b) < (SELECT min(a) + 1, max(b) FROM pair),
    (a, b) <> (SELECT a, b FROM pair WHERE id < 0) FROM pair p ORDER BY id;
SELECT id FROM pair WHERE (a, b) = (SELECT a, b FROM pair);
UPDATE pair p SET (b, a) = (SELECT b || o.id, a * 10 FROM pair o WHERE o.id > p.id + 2 ORDER BY o.id LIMIT 1);
UPDATE pair p SET (id, a) = (SELECT p.id + 100, count(*) FROM pair o WHERE o.a = p.a), (b) = (SELECT max(b) FROM pair) WHERE id % 2 = 0;
UPDATE pair p SET (a, b) = (SELECT a, b FROM pair o WHERE o.id > p.id);
SELECT * FROM pair ORDER BY id;

-- An outer column as a subquery's group is NULL where the subquery has no row.
SELECT p.id, s.* FROM pair p LEFT JOIN LATERAL (SELECT DISTINCT p.id FROM pair o WHERE o.id < 0) s ON true ORDER BY 1;
SELECT p.id, s.* FROM pair p LEFT JOIN LATERAL (SELECT p.id, count(*) FROM pair o WHERE o.a > p.a GROUP BY p.id) s ON true ORDER BY 1;
SELECT id, id IN (SELECT DISTINCT p.id FROM pair o WHERE o.a > p.a), (SELECT DISTINCT p.b FROM pair o WHERE o.a > p.a) FROM pair p ORDER BY 1;
