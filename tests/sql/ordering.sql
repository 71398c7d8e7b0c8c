CREATE TABLE t (id int, k int, m numeric, f float8, w text) /*by id*/;
CREATE TABLE copies (id int) /*replicated*/;
INSERT INTO t SELECT i, nullif(i * 7919 % 101, 5), round((i * 31 % 977 - 400) / 8.0, i % 4), i % 13 - 6.5,
    'a prefix that they all share ' || i * 17 % 1000 FROM generate_series(1, 9000) i;
INSERT INTO t VALUES (-1, NULL, 'NaN', 'NaN', ''), (-2, 1, 'Infinity', 'Infinity', 'é'), (-3, 1, '-Infinity', '-Infinity', 'Z'),
    (-4, 1, 1e50, '-0', 'z'), (-5, 1, NULL, NULL, NULL), (-6, 1, -1e-50, 0, 'a');
INSERT INTO copies SELECT generate_series(1, 10);

SELECT id, m FROM t WHERE id < 5 ORDER BY m;
SELECT id, f FROM t WHERE id < 5 ORDER BY f DESC, id;
SELECT id, w FROM t WHERE id < 5 ORDER BY w NULLS FIRST;
SELECT id, k FROM t ORDER BY k DESC NULLS LAST, id DESC LIMIT 4;
SELECT id, k FROM t ORDER BY k DESC, id LIMIT 4 OFFSET 88;
SELECT id FROM t ORDER BY w, m USING >, id LIMIT 3 OFFSET 4500;
SELECT id FROM t ORDER BY id % 10 = 3 DESC, -id LIMIT 3;
SELECT id FROM t ORDER BY m, id OFFSET 9002;
SELECT k, count(*) FROM t GROUP BY k ORDER BY sum(id) DESC LIMIT 3;
SELECT id FROM copies ORDER BY id DESC LIMIT 2 OFFSET 1;

-- Counts
SELECT id FROM t ORDER BY id LIMIT 0;
SELECT id FROM copies ORDER BY id LIMIT NULL OFFSET NULL;
SELECT id FROM copies ORDER BY id LIMIT 9223372036854775807 OFFSET 8;
SELECT id FROM copies ORDER BY id LIMIT 1 OFFSET 9223372036854775807;
SELECT id FROM copies ORDER BY id LIMIT 1.6;
SELECT id FROM t LIMIT -1;
SELECT id FROM t ORDER BY id OFFSET -1;
SELECT count(*) FROM (SELECT FROM t LIMIT 5000) s;
SELECT count(*) FROM (SELECT FROM t OFFSET 5000) s;
SELECT count(*) FROM (SELECT FROM copies LIMIT 4) s, copies;

-- A condition stays above a LIMIT
SELECT id FROM (SELECT id FROM t ORDER BY id LIMIT 10) s WHERE id > 0 ORDER BY 1;
SELECT count(*) FROM t JOIN (SELECT id FROM t ORDER BY id DESC LIMIT 2500) s USING (id) WHERE id % 2 = 0;
(SELECT id FROM t ORDER BY id LIMIT 2) UNION ALL (SELECT id FROM t ORDER BY id DESC LIMIT 2);
SELECT id FROM copies UNION SELECT k FROM t ORDER BY 1 DESC LIMIT 3;

-- A subquery's order lasts
SELECT id + 1 FROM (SELECT id FROM t ORDER BY m DESC, id) s WHERE id % 1500 = 0;
WITH s AS MATERIALIZED (SELECT id FROM t ORDER BY w, id) SELECT id FROM s WHERE id % 700 = 0;
WITH s AS (SELECT id FROM t ORDER BY id DESC) SELECT id FROM s WHERE id % 1500 = 0 UNION ALL SELECT id FROM s WHERE id % 2000 = 1;
WITH s AS MATERIALIZED (SELECT id FROM t ORDER BY id DESC) SELECT id FROM s LIMIT 2 OFFSET 7000;

-- A dear function runs only for the rows that the LIMIT keeps
CREATE FUNCTION picky(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS $$ BEGIN IF n > 0 THEN RAISE 'no'; END IF; RETURN n; END $$;
SELECT picky(id) FROM t ORDER BY id LIMIT 3;

-- A top-N sort's worst row so far lets the scan skip others.
CREATE TABLE many (id int, early bigint, gappy int, price numeric(9, 2), big bigint) /*by id*/;
INSERT INTO many SELECT i, i / 3, CASE WHEN i % 30000 > 0 THEN i * 7 % 1000 END, i % 977 / 4.0, 9223372036854775807 - i % 50000 FROM generate_series(1, 100000) i;
INSERT INTO many VALUES (0, NULL, 5, 'NaN', -9223372036854775808);
SELECT id FROM many ORDER BY early DESC, id LIMIT 4;
SELECT id FROM many ORDER BY early, id DESC LIMIT 4 OFFSET 3000;
SELECT id FROM many ORDER BY gappy DESC, id DESC LIMIT 5;
SELECT id FROM many ORDER BY gappy NULLS FIRST, id LIMIT 2;
SELECT id FROM many WHERE id % 2 = 0 ORDER BY gappy DESC NULLS LAST, id DESC LIMIT 3;
SELECT id FROM many WHERE gappy IS NULL OR id = 5 ORDER BY gappy, id LIMIT 3;
SELECT id, price FROM many ORDER BY price DESC, id DESC LIMIT 3;
SELECT id FROM many ORDER BY big DESC, id LIMIT 3;
SELECT sum(id), sum(big), avg(big), sum(-early), min(id), max(id), min(big), max(big), min(price), max(price), max(gappy) FROM many;
SELECT gappy, avg(price) FROM many GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 3;

-- Ties on a prefix are settled by later bytes and keys, and workers merge their runs by ranges.
SET damson.threads = 3;
CREATE TABLE tied (id int, kind int, path text COLLATE "C", raw bytea, size numeric) /*by id*/;
INSERT INTO tied
SELECT i, (ARRAY[NULL, 0, 2147483647, -2147483648])[1 + i % 4],
       CASE WHEN i % 11 > 0 THEN repeat('example/', i % 3 * 9) || left((i * 37 % 500)::text, i % 4) END,
       decode(repeat('00', i % 19) || repeat('ff', i % 2), 'hex'), CASE WHEN i % 13 > 0 THEN i % 7 / 3.0 END
FROM generate_series(1, 40000) i;
SELECT md5(ARRAY(SELECT id FROM tied ORDER BY kind, path, id DESC)::text);
SELECT md5(ARRAY(SELECT id FROM tied ORDER BY path DESC, kind NULLS FIRST, size, id)::text);
SELECT md5(ARRAY(SELECT id FROM tied ORDER BY raw, size DESC NULLS LAST, path NULLS FIRST, id)::text);
SELECT md5(ARRAY(SELECT kind FROM tied ORDER BY kind DESC)::text);
SELECT md5(ARRAY(SELECT id FROM many ORDER BY gappy, id)::text);
