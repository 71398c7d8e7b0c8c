-- Clauses and FROM items in combinations that each need a rule of their own.
CREATE TABLE t (id int, gone int, a int, b int, c char(3)) /*by id*/;
CREATE TABLE u (id bigint, a int, b numeric(5, 1), c char(5)) /*by a*/;
CREATE TABLE plain (id int, a int);
CREATE TABLE vectors (id int, v oidvector) /*by id*/;
CREATE TYPE pair AS (x int, y int);
ALTER TABLE t DROP gone;
INSERT INTO t VALUES (1, 1, NULL, 'x'), (2, NULL, 2, 'y'), (3, 0, 0, 'x'), (4, 2, 3, NULL), (5, 3, 2, 'z');
INSERT INTO u VALUES (1, 1, 1, 'x'), (2, 1, NULL, 'y'), (4, 2, 3, NULL), (7, NULL, 2, 'x');
INSERT INTO plain VALUES (1, 1), (2, 20);
INSERT INTO vectors VALUES (1, '1 2'), (2, '3 4');

-- Keys that simplifying would merge with the expression around them.
SELECT NOT (a = b), count(*) FROM t GROUP BY a = b ORDER BY 1;
SELECT (a < b) = false, count(*) FROM t GROUP BY a < b ORDER BY 1;
SELECT count(*) FROM t GROUP BY a > b HAVING (NOT a > b) IS NULL;
SELECT count(*) FROM t GROUP BY a IS NULL OR b IS NULL HAVING NOT (a IS NULL OR b IS NULL);
SELECT upper((a::text || b)::varchar), count(*) FROM t GROUP BY (a::text || b)::varchar ORDER BY 1;
SELECT NOT (t.a = t.b), (t.a = t.b) AND id > 0 FROM t LEFT JOIN plain USING (id) GROUP BY t.a = t.b, (t.a = t.b) AND id > 0 ORDER BY 1;
SELECT NOT (a = b), count(*) FROM t GROUP BY GROUPING SETS ((a = b), (a = b, id > 0)) ORDER BY 1;
SELECT (ROW(a + b, 1)::pair).x, count(*) FROM t GROUP BY ROW(a + b, 1)::pair ORDER BY 1;
SELECT (ROW(a = b, 1)).f1, ROW(a = b, 1) IS NOT NULL, count(*) FROM t GROUP BY ROW(a = b, 1) ORDER BY 1;

-- Keys of grouping sets that look like a part of another expression's translation.
SELECT a, CASE a WHEN 2 THEN 1 ELSE 0 END FROM t GROUP BY GROUPING SETS (a, a = 2) ORDER BY 1, 2;
SELECT a FROM t GROUP BY GROUPING SETS (a, a::numeric) HAVING CASE a WHEN 2.0 THEN true END;
SELECT a, b, (a, b) < (2, 2) FROM t GROUP BY GROUPING SETS ((a, b), a = 2, a < 2) ORDER BY 1, 2, 3;
SELECT s, s ILIKE 'x%' FROM (SELECT c::text FROM t) x (s) GROUP BY GROUPING SETS (s, lower(s)) ORDER BY 1, 2;
SELECT ROW(a, b), count(*) FROM t GROUP BY ROLLUP (ROW(a, b)) HAVING true ORDER BY 1;

-- A fixed term guards a condition on a heap table.
SET plan_cache_mode = force_generic_plan;
PREPARE gated (int) AS SELECT count(*) FROM t JOIN plain USING (id) WHERE $1 <> 0 AND plain.a > 10 / $1;
EXECUTE gated (0);
EXECUTE gated (1);
RESET plan_cache_mode;

-- Clauses that do not matter.
SELECT id FROM t WHERE EXISTS (SELECT rank() OVER (PARTITION BY b ORDER BY a) FROM u WHERE u.id = t.id) ORDER BY 1;
SELECT id FROM t WHERE EXISTS (SELECT 1 / (u.a - 1) FROM u WHERE u.id = t.id GROUP BY 1) ORDER BY 1;
SELECT CASE WHEN false THEN count(*) END FROM t;
SELECT id, (SELECT CASE WHEN false THEN count(*) ELSE 4 END FROM u WHERE u.id = t.id) FROM t ORDER BY 1;

-- Functions in FROM and in the select list.
SELECT id, f FROM t, LATERAL abs(t.a) f ORDER BY 1;
SELECT id, f FROM t, LATERAL coalesce(t.a, 9) f ORDER BY 1;
SELECT id, f, f IS NULL FROM t LEFT JOIN LATERAL unnest(ARRAY[ROW(a, b)::pair, NULL]) f ON id < 3 ORDER BY 1, 2;
SELECT id, f::text FROM t, LATERAL unnest(ARRAY[NULL::pair, ROW(a, b)::pair]) f WHERE id < 3 ORDER BY 1, 2;
SELECT id, f::text FROM t, unnest(ARRAY[NULL::pair]) f WHERE id < 3 ORDER BY 1, 2;
SELECT id, f::text FROM t, CAST(CASE WHEN a > 1 THEN ROW(a, b)::pair END AS pair) f ORDER BY 1, 2;
SELECT id, f::text FROM t, CAST(NULL AS pair) f ORDER BY 1, 2;
SELECT id, row_to_json(f)::text FROM t, ROWS FROM (generate_series(1, a), abs(b), CAST(ROW(1, 2) AS pair)) WITH ORDINALITY f (p, q) ORDER BY 1, 2;
SELECT id, row_to_json(f)::text FROM t, json_each_text(json_build_object('k', a)) f (p, q) ORDER BY 1, 2;
SELECT id, row_to_json(f)::text FROM t, json_to_record(json_build_object('k', a)) f (k int, l char(2)) ORDER BY 1, 2;
SELECT id, generate_series(1, a), generate_series(1, generate_series(1, b)) FROM t ORDER BY 1, 2, 3;
SELECT id, generate_series(1, 2), generate_series(1, generate_series(1, 2)) FROM t WHERE id = 1 ORDER BY 1, 2, 3;

-- Ties.
SELECT id, generate_series(3, 1, -1) FROM t ORDER BY id FETCH FIRST 4 ROWS WITH TIES;
SELECT id, generate_series(3, 1, -1) FROM t ORDER BY id OFFSET 4 FETCH FIRST 1 ROWS WITH TIES;
SELECT c FROM t ORDER BY c OFFSET 1 FETCH FIRST 0 ROWS WITH TIES;
SELECT c FROM t ORDER BY c LIMIT 0 OFFSET -1;
SELECT id, (SELECT count(*) FROM (SELECT a FROM u WHERE u.id <= t.id ORDER BY a FETCH FIRST 1 ROW WITH TIES) s) FROM t ORDER BY 1;
SELECT count(*) FROM (SELECT row_number() OVER (ORDER BY c), rank() OVER (ORDER BY id DESC), count(*) OVER (ORDER BY c ROWS UNBOUNDED PRECEDING) FROM t) x (p, q, r) WHERE p <> r AND q > 0;

-- Arrays from subqueries.
SELECT id, ARRAY(SELECT DISTINCT ON (a) u.id FROM u WHERE u.id >= t.id ORDER BY a DESC, u.id DESC) FROM t ORDER BY 1;
SELECT id, ARRAY(SELECT ARRAY[u.a, t.a] FROM u WHERE u.id > t.id + 2 ORDER BY u.id) FROM t ORDER BY 1;
SELECT id, ARRAY(SELECT c FROM u WHERE u.id = t.id) FROM t ORDER BY 1;
SELECT ARRAY(SELECT v FROM vectors ORDER BY id)::text FROM t WHERE id = 1;

-- Merged columns and whole rows.
SELECT id, c, octet_length(c), b FROM t FULL JOIN u USING (id, c, b) ORDER BY 1, 2, 4, t.id;
SELECT x::text, row_to_json(x)::text FROM t JOIN u USING (id, a) AS x ORDER BY 1;
SELECT u.id, t::text, t IS NULL, row_to_json(t)::text FROM u LEFT JOIN t t (p, q) ON p = u.id ORDER BY 1;
SELECT u.id, s::text, s IS NULL, s IS NOT NULL FROM u LEFT JOIN (SELECT FROM t WHERE id = 1) s ON u.id = 1 ORDER BY 1;

-- Set operations over different types.
SELECT c, octet_length(c) FROM (SELECT c FROM t UNION ALL SELECT c FROM u) s ORDER BY 1, 2;
SELECT c, octet_length(c) FROM (SELECT c FROM u EXCEPT ALL SELECT c FROM t WHERE id < 3) s ORDER BY 1, 2;
SELECT c::text, octet_length(c) FROM (SELECT c FROM t UNION ALL SELECT c::varchar || ' ' FROM u UNION ALL SELECT 'q '::varchar) s ORDER BY 1, 2;
SELECT b::text FROM (SELECT b FROM t UNION ALL SELECT b FROM u UNION ALL SELECT 0.25::float4) s ORDER BY 1;
SELECT b::text FROM (SELECT b FROM t UNION ALL SELECT b FROM u) s ORDER BY 1;
SELECT a FROM t INTERSECT ALL (SELECT a FROM u UNION ALL SELECT b FROM t) ORDER BY 1;
SELECT count(*) FROM (SELECT FROM t UNION ALL SELECT FROM u) s;

-- A condition above EXCEPT that tells equal values apart.
SELECT b FROM (SELECT b FROM u EXCEPT SELECT 1.00) s WHERE b::text = '1.0';
SELECT f FROM (SELECT -a::float8 FROM t EXCEPT ALL SELECT 0) s (f) WHERE f::text = '-0';

-- Comparisons with NULLs and with no rows.
SELECT id, (a, b) NOT IN (SELECT a, b FROM u), (a, b) < ALL (SELECT a, b FROM u WHERE id > t.id), (a, b) <> (SELECT a, b FROM u WHERE id = t.id), (a, b) >= ANY (SELECT a, b FROM u) FROM t ORDER BY 1;
SELECT id, NULL::int IN (SELECT a FROM u WHERE id = t.id), NULL::int <> ALL (SELECT a FROM u WHERE false), a NOT IN (SELECT t.b FROM u), a IN (SELECT NULL::int FROM u WHERE id = t.id) FROM t ORDER BY 1;
SELECT id FROM t WHERE ROW(a, b)::pair NOT IN (SELECT ROW(a, b)::pair FROM u) ORDER BY 1;
SELECT id, true = ALL (SELECT a > 1 FROM u WHERE id = t.id), false = ANY (SELECT a > 1 FROM u WHERE id >= t.id) FROM t ORDER BY 1;
SELECT id, (NULL::int, NULL::int) = (SELECT a, b FROM u) FROM t ORDER BY 1;

-- Uses of an outer query.
SELECT c, (SELECT count(*) FROM u WHERE u.c = t.c) FROM t GROUP BY ROLLUP (c) ORDER BY 1, 2;
SELECT t.id, x.id, y.k FROM t, u x FULL JOIN LATERAL (SELECT t.a AS k) y ON x.a = y.k WHERE t.id IN (2, 4) ORDER BY 1, 2, 3;
SELECT t.id, x.id, y.k FROM t, u x RIGHT JOIN LATERAL (VALUES (t.a), (1)) y (k) ON x.a = y.k WHERE t.id IN (2, 4) ORDER BY 1, 2, 3;
WITH w AS (SELECT a FROM u) SELECT id, (WITH v AS (SELECT * FROM w WHERE a = t.a), w AS (SELECT 5) SELECT count(*) FROM v, w), (SELECT count(*) FROM w) FROM t ORDER BY 1;
SELECT id, (SELECT 1 FROM u WHERE u.id = t.id HAVING true), (SELECT 1 FROM u WHERE u.id = t.id GROUP BY ()), (SELECT DISTINCT 1 FROM u WHERE u.a = t.a) FROM t ORDER BY 1;
SELECT 1 FROM t HAVING 1 = 2;
SELECT id FROM t ORDER BY id LIMIT (SELECT count(*) FROM u) OFFSET (SELECT NULL::int);
SELECT id, (SELECT count(*) FROM (SELECT u.a, t.b FROM u GROUP BY ROLLUP (u.a, t.b)) x WHERE b IS NULL) FROM t ORDER BY 1;

-- A lateral value is computed where it is used, but below an outer join that may make it NULL.
SELECT id, CASE WHEN a <> 0 THEN q END FROM t, LATERAL (SELECT 6 / a) x (q) ORDER BY 1;
SELECT id, CASE WHEN a <> 0 THEN r END FROM t, LATERAL (SELECT 6 / a) x (q), LATERAL (SELECT q + b) y (r) ORDER BY 1;
SELECT q, sum(q), count(*) FROM t, LATERAL (SELECT 6 / a) x (q) WHERE a <> 0 GROUP BY ROLLUP (q) ORDER BY 1;
SELECT id, q, x::text FROM t LEFT JOIN LATERAL (SELECT coalesce(a, 0) + 1) x (q) ON id > 2 ORDER BY 1;
SELECT u.id, q FROM (t CROSS JOIN LATERAL (SELECT coalesce(a, 0) + 1) x (q)) RIGHT JOIN u USING (id) ORDER BY 1;
SELECT t.id, u.id, q FROM t, u FULL JOIN LATERAL (SELECT t.id + 1) x (q) ON u.a = q WHERE t.id < 3 ORDER BY 1, 2, 3;
SELECT id, (SELECT sum(q) FROM (SELECT u.a + t.a FROM u) x (q) WHERE q > 2) FROM t ORDER BY 1;
SELECT id, (SELECT count(q) FROM plain LEFT JOIN (SELECT t.id + 1, u.id FROM u WHERE b > 0) x (q) USING (id)) FROM t ORDER BY 1;
SELECT id, s.q FROM t, LATERAL (SELECT q FROM (SELECT t.a * 2) x (q), u GROUP BY q) s ORDER BY 1;
SELECT id, q, rank() OVER (ORDER BY q) FROM t, LATERAL (SELECT a + 1 FROM u WHERE u.id = t.id) x (q) ORDER BY 1;

-- A strict value on the optional side of a join is computed only for the rows that match.
SELECT u.id, q FROM u LEFT JOIN (SELECT id, 6 / a FROM t) x (id, q) USING (id) ORDER BY 1;
SELECT q, count(*) FROM (SELECT id, 6 / a FROM t) x (id, q) RIGHT JOIN u USING (id) GROUP BY q ORDER BY 1;
SELECT id, x::text, r FROM u FULL JOIN (SELECT id, a + 1, coalesce(a, 0) + 1 FROM t) x (id, q, r) USING (id) ORDER BY 1;

-- Subqueries in an outer join's condition, which only matching rows reach.
SELECT t.id, u.id FROM t LEFT JOIN u ON t.id = u.id AND (SELECT max(plain.a) FROM plain WHERE plain.id = t.a) > 0 ORDER BY 1, 2;
SET damson.fallback = allow;
SELECT t.id, u.id FROM t LEFT JOIN u ON t.id = u.id AND (SELECT 6 / t.a) > 0 ORDER BY 1, 2;
SELECT t.id, u.id FROM t LEFT JOIN u ON t.id = u.id AND EXISTS (SELECT FROM plain WHERE plain.a > 6 / t.a) ORDER BY 1, 2;
SELECT t.id, u.id FROM t LEFT JOIN u ON t.id = u.id AND (SELECT max(plain.a / t.a) FROM plain) > 0 ORDER BY 1, 2;

-- The engine may leave these to PostgreSQL.
SELECT ROW(a, b) FROM t EXCEPT SELECT ROW(a, b::int) FROM u ORDER BY 1;
SELECT c, (SELECT max(t.a) + count(*) FROM u), (SELECT count(*) FROM u WHERE u.a < sum(t.b)) FROM t GROUP BY c ORDER BY 1;
SELECT c, (SELECT count(*) FROM u WHERE u.c = t.c), (SELECT grouping(t.c)) FROM t GROUP BY ROLLUP (c) ORDER BY 1, 2, 3;
WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r), f AS (SELECT * FROM r)
SELECT n, a FROM (SELECT n FROM f LIMIT 3) x JOIN t ON n = id ORDER BY 1;
SELECT j::text FROM plain LEFT JOIN (t FULL JOIN u USING (id)) j ON j.id = plain.a ORDER BY 1;
