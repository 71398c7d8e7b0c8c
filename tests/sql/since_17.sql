-- Needs PostgreSQL 17.
CREATE TABLE t (id int PRIMARY KEY, at timestamp, span interval, w text, j jsonb) /*by id*/;
CREATE TABLE u (id int, w text) /*by w*/;
INSERT INTO t SELECT i, timestamp '2020-01-31' + i * interval '1 day', (ARRAY['infinity', '-infinity', '178000000 years'])[i % 3 + 1]::interval,
    (ARRAY['é', 'Z', 'a'])[i % 3 + 1], jsonb_build_object('a', i, 'b', jsonb_build_array(i, 'x')) FROM generate_series(1, 6) i;
INSERT INTO u VALUES (1, 'one'), (2, NULL), (20, 'twenty');

SELECT id, at + interval 'infinity', at - interval 'infinity', at::date + interval '-infinity' FROM t ORDER BY span, id;
SELECT span, count(*) FROM t WHERE span > '-infinity' GROUP BY span ORDER BY span DESC;
SELECT w, upper(w COLLATE pg_c_utf8), w COLLATE pg_c_utf8 ~ '\w' FROM t GROUP BY w ORDER BY w COLLATE pg_c_utf8;
SELECT id, JSON_VALUE(j, '$.b[1]' RETURNING int DEFAULT -1 ON ERROR) AS v, JSON_QUERY(j, '$.b[*]' WITH WRAPPER), JSON_SERIALIZE(JSON(j::text)) FROM t
    WHERE JSON_EXISTS(j, '$.a ? (@ > $least)' PASSING id % 2 * 4 AS least) ORDER BY v, id;
SELECT sum(JSON_VALUE(j, '$.b[1]' RETURNING int ERROR ON ERROR)) FROM t;
SELECT t.id FROM t JOIN JSON_TABLE('[1, 3]', '$[*]' COLUMNS (id int PATH '$')) s USING (id) ORDER BY 1;
SELECT count(*) FROM t WHERE random(1, 5) < 9;

SET damson.fallback = allow;
WITH m AS (MERGE INTO t USING u ON t.id = u.id WHEN MATCHED AND u.w IS NULL THEN DELETE WHEN MATCHED THEN UPDATE SET w = u.w
    WHEN NOT MATCHED THEN INSERT (id, w) VALUES (u.id, u.w) RETURNING merge_action(), t.id, t.w, u.w) SELECT * FROM m ORDER BY id;
RESET damson.fallback;
CREATE VIEW few AS SELECT id, w FROM t WHERE id < 10;
MERGE INTO few USING u ON few.id = u.id WHEN MATCHED THEN UPDATE SET w = 'seen' WHEN NOT MATCHED THEN INSERT VALUES (u.id + 100, u.w);
SELECT id, w FROM t ORDER BY id;

COPY u FROM PROGRAM 'seq -f "%g,a" 0.5 0.5 40000' (FORMAT csv, ON_ERROR ignore);
SELECT count(*), sum(id) FROM u;

-- MAINTAIN is enough for upkeep, which runs on a safe search path.
CREATE MATERIALIZED VIEW path /*by n*/ AS SELECT count(*) AS n, current_setting('search_path') FROM u;
TABLE path;
GRANT MAINTAIN ON t, path TO pg_monitor;
SET ROLE pg_monitor;
REFRESH MATERIALIZED VIEW path;
VACUUM ANALYZE t;
REINDEX TABLE t;
RESET ROLE;
TABLE path;
SELECT reltuples FROM pg_class WHERE oid = 't'::regclass;

CREATE TABLE parent (id int) PARTITION BY LIST (id) USING heap;
CREATE TABLE child PARTITION OF parent DEFAULT /*by id*/;
INSERT INTO parent SELECT id FROM t;
SELECT count(*) FROM parent JOIN t USING (id);

SET damson.fallback = allow;
SELECT id, s.* FROM t, JSON_TABLE(j, '$.b[*]' COLUMNS (n FOR ORDINALITY, v text PATH '$')) s ORDER BY 1, 2;
MERGE INTO t USING (SELECT DISTINCT id FROM u WHERE id < 4) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET w = 'kept'
    WHEN NOT MATCHED BY SOURCE AND t.id > 10 THEN DELETE WHEN NOT MATCHED BY SOURCE THEN UPDATE SET w = 'alone';
SELECT id, w FROM t ORDER BY id;
