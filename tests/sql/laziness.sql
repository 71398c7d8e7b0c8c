CREATE TABLE t (id int, i int, w text) /*by id*/;
CREATE TABLE kind (id int, is_number boolean) /*replicated*/;
CREATE TABLE plain (id int);
INSERT INTO t VALUES (1, 7, '7'), (2, 0, 'none'), (3, -2, '-2');
INSERT INTO kind VALUES (1, true), (2, false), (3, true);
INSERT INTO plain VALUES (1), (3);
CREATE VIEW parsed AS SELECT id, is_number, w::int AS number, 14 / i AS q FROM t JOIN kind USING (id);

-- A view's values are computed only for the rows and columns that are used
SELECT number, q FROM parsed WHERE is_number ORDER BY 1;
SELECT count(*) FROM parsed;
SELECT CASE WHEN is_number THEN number END FROM parsed ORDER BY id;
SELECT sum(q) FILTER (WHERE is_number) FROM parsed;
SELECT coalesce(nullif(i, -2), q) FROM (SELECT id, i, 14 / i AS q FROM t) s ORDER BY id;
SELECT CASE WHEN i <> 0 THEN to_hex(q) END FROM (SELECT id, i, 14 / i AS q FROM t) s ORDER BY id;
SELECT id FROM parsed WHERE NOT is_number OR number > 0 ORDER BY id;
SELECT id FROM parsed WHERE number > 0 AND is_number;
SELECT p.number FROM parsed p JOIN t USING (id) WHERE t.i <> 0 ORDER BY 1;
SELECT q FROM parsed WHERE id IN (SELECT id FROM t WHERE i <> 0) ORDER BY 1;
SELECT q FROM parsed ORDER BY is_number DESC, id LIMIT 0;
SELECT 1 FROM t WHERE 14 / i > 0 HAVING 1 < 2;
SELECT t.id, s.* FROM t LEFT JOIN (SELECT q, 'a'::char(2) AS c, 1.5 AS n, point(q, q) FROM parsed LIMIT 0) s ON true ORDER BY 1;
WITH s AS MATERIALIZED (SELECT id FROM t WHERE 14 / i > 0) SELECT * FROM s LIMIT 0;
SELECT q FROM (SELECT i, sum(14 / i) AS q FROM t GROUP BY i) s WHERE i <> 0 ORDER BY 1;

-- An outer join makes them NULL all the same
CREATE VIEW filled AS SELECT id, coalesce(14 / nullif(i, 0), 0) AS q, concat(w, '!') AS w FROM t WHERE id < 3;
SELECT k.id, f.q, f.w FROM kind k LEFT JOIN filled f USING (id) ORDER BY 1;
SELECT k.id, f.q, f.w FROM (filled f JOIN t USING (id)) RIGHT JOIN kind k USING (id) ORDER BY 1;
SELECT f.q, g.w FROM filled f FULL JOIN filled g ON f.q = g.id ORDER BY 1, 2;

-- Also when PostgreSQL's executor runs the query around it
SET damson.fallback = allow;
SELECT number, q, rank() OVER (ORDER BY id) FROM parsed WHERE is_number ORDER BY 3;
SELECT count(*) FROM parsed, plain;
SELECT number, q FROM parsed JOIN plain USING (id) ORDER BY 1;
SELECT id FROM plain WHERE EXISTS (SELECT 1 / i FROM t WHERE i = 0 LIMIT 1) ORDER BY 1;
SELECT q FROM (SELECT i, 14 / sum(i) AS q FROM t GROUP BY i) s, plain WHERE i <> 0 ORDER BY 1;
SELECT CASE WHEN id > 5 THEN (SELECT sum(14 / i) FROM t) END FROM plain;
SELECT CASE WHEN id > 5 THEN (SELECT sum(14 / i) FROM t) END FROM t;
SET damson.fallback = error;

-- A condition on parameters alone guards the whole query
SET plan_cache_mode = force_generic_plan;
PREPARE shown(int) AS SELECT id + 100 / $1, 100 / $1 FROM t WHERE $1 <> 0 ORDER BY id;
EXECUTE shown(0);
EXECUTE shown(50);
PREPARE summed(int) AS SELECT count(*) + $1, sum(100 / $1) FROM t WHERE $1 <> 0;
EXECUTE summed(0);

-- A volatile function runs for the rows that an OFFSET skips
SET damson.fallback = allow;
CREATE SEQUENCE counter;
SELECT id, nextval('counter') FROM t ORDER BY id OFFSET 2;
SELECT id, nextval('counter') FROM t ORDER BY id LIMIT 1;
SELECT count(*) FROM (SELECT nextval('counter') FROM t) s;
SELECT currval('counter');

-- A sort postpones a set until after DISTINCT ON
SELECT count(*) FROM (SELECT DISTINCT ON (id) id, generate_series(1, 3) FROM t ORDER BY id) s;
