SET damson.fallback = allow;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE t (id int, gone int, g int, w text, m mood, ns int[], span interval) /*by id*/;
CREATE TABLE edge (source int, target int) /*replicated*/;
CREATE TABLE plain (g int, label text);
ALTER TABLE t DROP COLUMN gone;
INSERT INTO t SELECT i, nullif(i % 4, 3), chr(97 + i % 3 - i % 2 * 32), (ARRAY['glad', 'sad'])[i % 2 + 1]::mood, ARRAY[i % 2, i],
    i % 3 * interval '12 hours' FROM generate_series(1, 9) i;
INSERT INTO edge VALUES (1, 2), (2, 3), (2, 4), (4, 5);
INSERT INTO plain VALUES (0, 'zero'), (1, 'one'), (8, 'eight');

SELECT id, rank() OVER (PARTITION BY g ORDER BY id DESC), sum(id) OVER (ORDER BY id) FROM t ORDER BY id;
SELECT g, total, sum(total) OVER (ORDER BY g) FROM (SELECT g, sum(id) AS total FROM t GROUP BY g) s ORDER BY g;
SELECT g, m, count(*), grouping(g, m) FROM t GROUP BY ROLLUP (g, m) ORDER BY 4, 1, 2;
SELECT count(*) FROM t GROUP BY ();
SELECT DISTINCT ON (g) g, id FROM t ORDER BY g, id DESC;
SELECT g FROM t ORDER BY g FETCH FIRST 1 ROW WITH TIES;
SELECT id FROM t INTERSECT SELECT target FROM edge ORDER BY 1;
SELECT g FROM t EXCEPT ALL (SELECT source FROM edge ORDER BY 1 LIMIT 2) ORDER BY 1;
SELECT string_agg(w, ',' ORDER BY id), round(stddev(id), 5), percentile_disc(0.5) WITHIN GROUP (ORDER BY id), sum(span) FROM t;
SELECT array_agg(id) FROM (SELECT id FROM t ORDER BY g DESC, id) s;
SELECT count(DISTINCT g), count(DISTINCT w) FROM t;
SELECT m, span, count(*) FROM t GROUP BY m, span ORDER BY m, span;
SELECT w FROM t GROUP BY w ORDER BY w COLLATE "und-x-icu";
SELECT id, unnest(ns) FROM t WHERE id < 3 ORDER BY 1, 2;
SELECT id FROM t ORDER BY id LIMIT (SELECT count(*) FROM edge);
SELECT t, row_to_json(t), tableoid::regclass FROM t WHERE id = 4;
SELECT id FROM t WHERE (g, id) > (1, 4) ORDER BY 1;
SELECT id FROM t WHERE random() < 2 AND id < 3 ORDER BY 1;

-- Other sources
SELECT p.label, count(t.id) FROM plain p LEFT JOIN t USING (g) GROUP BY 1 ORDER BY 1;
SELECT v.n, t.w FROM (VALUES (1), (20)) v (n) LEFT JOIN t ON t.id = v.n ORDER BY 1;
SELECT n FROM generate_series(7, 11) n WHERE n NOT IN (SELECT id FROM t) ORDER BY 1;
SELECT label, (SELECT max(id) FROM t WHERE t.g = p.g), ARRAY(SELECT id FROM t WHERE t.g = p.g ORDER BY 1) FROM plain p ORDER BY 1;
SELECT p.label, s.id FROM plain p LEFT JOIN LATERAL (SELECT id FROM t WHERE t.g = p.g ORDER BY id DESC LIMIT 1) s ON true ORDER BY 1;
SELECT a.id, s.x FROM t a LEFT JOIN LATERAL (SELECT a.id + e.target AS x FROM edge e WHERE e.source = a.id) s ON true ORDER BY 1, 2;
SELECT id, (SELECT count(*) FROM t other WHERE other.id < t.id) FROM t ORDER BY 1;
SELECT t.id, e.target FROM t LEFT JOIN edge e ON e.source = t.id AND EXISTS (SELECT FROM t x WHERE x.g = e.target) ORDER BY 1, 2;
WITH RECURSIVE reach (id) AS (SELECT min(id) FROM t UNION SELECT target FROM reach JOIN edge ON source = id) SELECT * FROM reach ORDER BY 1;
WITH s AS (SELECT g, count(*) AS n FROM t GROUP BY g) SELECT g, rank() OVER (ORDER BY n), (SELECT max(n) FROM s) FROM s ORDER BY 1;
WITH added AS (INSERT INTO plain SELECT g, max(w) FROM t GROUP BY g RETURNING *) SELECT * FROM added ORDER BY 1;

-- The engine's rows as the inner side of a loop, and of a merge
SET enable_hashjoin = off;
SELECT p.label, s.n FROM plain p JOIN (SELECT g, count(*) AS n FROM t GROUP BY g) s USING (g) ORDER BY 1, 2;
SET enable_nestloop = off;
SELECT p.label, t.id FROM plain p FULL JOIN t USING (g) ORDER BY 1, 2;
RESET enable_nestloop;
SET enable_mergejoin = off;
SET enable_material = off;
SELECT p.label, t.id FROM plain p LEFT JOIN t USING (g) ORDER BY 1, 2;
