-- Needs PostgreSQL 16.
CREATE TABLE t (id int PRIMARY KEY, g int, w text, j jsonb) /*by id*/;
CREATE TABLE u (id int, v int) /*by v*/;
CREATE TABLE plain (id int, label text);
INSERT INTO t SELECT i, nullif(i % 4, 3), i % 3 || '_000', jsonb_build_object('a', i) FROM generate_series(1, 9) i;
INSERT INTO u VALUES (1, 10), (2, NULL), (20, 30);
INSERT INTO plain VALUES (1, 'one'), (3, NULL);

-- A column knows which outer joins can make it NULL.
SELECT t.id, p.label FROM t LEFT JOIN plain p USING (id) WHERE p.label IS NOT NULL OR p.id = 3 ORDER BY 1;
SELECT id, count(*) FROM t FULL JOIN u USING (id) FULL JOIN plain USING (id) GROUP BY id ORDER BY id;
SELECT t.id, s.* FROM t JOIN (SELECT a.id, count(b.label) FROM plain a LEFT JOIN plain b ON b.id = a.id + 2 GROUP BY 1) s USING (id) ORDER BY 1;
SET damson.fallback = allow;
SELECT t.id, p.id FROM t LEFT JOIN u USING (id) LEFT JOIN plain p ON p.id IN (SELECT id FROM u x WHERE x.v = u.v) ORDER BY 1, 2;
RESET damson.fallback;
UPDATE t SET g = coalesce(s.id, -1) FROM u LEFT JOIN plain s USING (id) WHERE t.id = u.id AND t.id > 1 RETURNING t.id, t.g, s.label;

SELECT g, any_value(g + 1) FROM t GROUP BY g ORDER BY g;
SELECT id, w::int, w::numeric, ('0x' || id)::bigint FROM t ORDER BY id;
SELECT id, JSON_OBJECT('id': id, 'g': g ABSENT ON NULL RETURNING jsonb)::text AS o, JSON_ARRAY(w, j, '[1]' FORMAT JSON) FROM t
    WHERE j::text IS JSON OBJECT AND w IS NOT JSON ORDER BY o;
SELECT count(*) FROM t WHERE CASE '{"a" : 1}' WHEN JSON_OBJECT('a': id RETURNING text) THEN true END;
SELECT g, JSON_ARRAYAGG(id ORDER BY id RETURNING text), JSON_OBJECTAGG(id: w RETURNING jsonb) FROM t GROUP BY g ORDER BY 2;
SELECT id, JSON_ARRAYAGG(id) OVER (ORDER BY id ROWS 1 PRECEDING) FROM t ORDER BY id;
SELECT JSON_ARRAY(SELECT id FROM t ORDER BY id);
SELECT * FROM (SELECT id, ntile(3) OVER (ORDER BY id) AS n FROM t) s WHERE n <= 2 ORDER BY id;

-- A view's privileges are its owner's, and are checked for each of its tables.
CREATE VIEW joined AS SELECT t.id, label FROM t JOIN plain USING (id);
CREATE VIEW invoked WITH (security_invoker) AS SELECT * FROM joined;
GRANT SELECT ON invoked TO pg_monitor;
SET ROLE pg_monitor;
SELECT count(*) FROM joined;
SELECT count(*) FROM invoked;
RESET ROLE;
GRANT SELECT (id) ON joined TO pg_monitor;
SET ROLE pg_monitor;
SELECT count(id) FROM joined;
SELECT count(label) FROM joined;
RESET ROLE;

COPY u FROM PROGRAM 'seq -f "%g,D" 100 40000' (FORMAT csv, DEFAULT 'D');
COPY u FROM PROGRAM 'seq -f "%g_0,0b11" 100 40000' (FORMAT csv);
SELECT count(*), sum(id), sum(v) FROM u;
VACUUM (BUFFER_USAGE_LIMIT '1MB', SKIP_DATABASE_STATS) u;

SET damson.fallback = allow;
SELECT t.id, pair FROM t LEFT JOIN (u JOIN plain USING (id)) pair ON pair.id = t.id WHERE t.id < 3 ORDER BY 1;
