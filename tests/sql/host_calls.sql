CREATE TYPE mood AS ENUM ('sad', 'glad');
ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad';
CREATE TYPE pair AS (n int, feeling mood);
CREATE DOMAIN small AS int CHECK (VALUE < 10);
CREATE DOMAIN code AS char(3);
CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE FUNCTION shout(w text, times int DEFAULT 2) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN repeat(upper(w), times); END $$;
CREATE FUNCTION cheer(m mood) RETURNS mood IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN coalesce(nullif(m, 'sad'), 'calm'); END $$;
CREATE FUNCTION near(a int, b int) RETURNS boolean IMMUTABLE STRICT LANGUAGE plpgsql AS $$ BEGIN RETURN abs(a - b) < 2; END $$;
CREATE OPERATOR === (LEFTARG = int, RIGHTARG = int, FUNCTION = near);
CREATE TABLE t (id int, m mood, moods mood[], p pair, s small, c code, ns int[], j jsonb, w text, at timestamptz,
                span interval, u uuid, f float8, bytes bytea, rel regclass) /*by id*/;
CREATE TABLE u (id int, m mood) /*randomly*/;
INSERT INTO t VALUES
    (1, 'sad', '{glad,NULL}', '(1,calm)', 3, 'x', '{1,2}', '{"a": [1, 2.50]}', 'apple', '2020-06-01 23:30+00', '1 day 2 hours',
     '00000000-0000-0000-0000-000000000001', 0.1, '\x00ff', 'u'),
    (2, 'glad', '{}', '(,)', 9, 'yy', '{{1},{NULL}}', '"b"', 'Apple', '2020-12-31 23:30+00', '-26 hours', NULL, 1 / 3.0, '', 'pg_class'),
    (3, 'calm', NULL, NULL, NULL, NULL, NULL, NULL, 'banana', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO u VALUES (1, 'glad'), (2, 'glad'), (7, NULL);

SELECT * FROM t ORDER BY id;
SELECT id FROM t WHERE m > 'sad' AND m IN ('calm', 'sad');
SELECT cheer(m), m::text, moods[1], m = ANY (moods), ARRAY[m, 'glad'], enum_range(m, NULL) FROM t ORDER BY id;
SELECT (p).n, (p).feeling, p IS NULL, p IS NOT NULL, ROW(id, m)::pair, ROW(id, w)::text, to_json(p) FROM t ORDER BY id;
SELECT id, CASE m WHEN 'sad' THEN 'glad' ELSE m END, coalesce(moods[1], m), nullif(m, 'sad') FROM t ORDER BY id;
SELECT id, CASE m WHEN 'sad' THEN (SELECT m FROM u WHERE u.id = t.id) WHEN NULL THEN (SELECT m FROM u) END FROM t ORDER BY id;
SELECT t.id, u.id, u.m FROM t JOIN u ON u.m = t.m ORDER BY 1, 2;
SELECT id, m NOT IN (SELECT m FROM u WHERE id < 7) FROM t ORDER BY id;
SELECT s + 1, (s - 1)::small, c, c || '|', c = 'x', octet_length(c) FROM t ORDER BY id;
SELECT sum(s), max(s), min(c), count(p) FROM t;
SELECT (s + 1)::small FROM t WHERE id = 2;
SELECT ns[2], ns[1:1], cardinality(ns), id = ANY (ns), ns::text[], j -> 'a' ->> 1, j @> '{"a": [1]}' FROM t ORDER BY id;
SELECT shout(w), shout(times => id, w => 'o'), id === 1, format('%s-%L', id, w), concat(id, 'x', NULL) FROM t ORDER BY id;
SELECT shout(w, 1), count(*) FROM t GROUP BY 1 ORDER BY 1;
SELECT t.id, u.id FROM t LEFT JOIN u ON t.id === u.id ORDER BY 1, 2;
SELECT id FROM t WHERE to_tsvector('english', w) @@ to_tsquery('english', 'apples') ORDER BY id;
SELECT id, u, bytes FROM t WHERE u < '10000000-0000-0000-0000-000000000000' OR bytes = '' OR span > '1 year' ORDER BY id;

-- Collations
SELECT id, w < 'B' COLLATE "und-x-icu", w < 'B' COLLATE "C", w = 'APPLE' COLLATE blind FROM t ORDER BY id;
SELECT a.id, b.id FROM t a JOIN t b ON a.w = b.w COLLATE blind ORDER BY 1, 2;
SELECT id FROM t WHERE w COLLATE blind IN ('APPLE', 'x') ORDER BY id;
SELECT id FROM t WHERE w LIKE 'a%' COLLATE blind;

-- The session's settings reach the segments
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = iso_8601;
SET extra_float_digits = -10;
SET bytea_output = escape;
SELECT at::text, at::date, date_trunc('day', at), at + span, span::text, f::text, bytes::text FROM t ORDER BY id;
SELECT extract(year FROM at), count(*) FROM t GROUP BY 1 ORDER BY 1;
RESET ALL;
BEGIN;
SELECT count(*) FROM t WHERE now() + id * interval '0' = now() AND (id < 0 OR current_timestamp = transaction_timestamp());
COMMIT;

-- What only the coordinator knows
CREATE TEMPORARY TABLE scratch (n int);
SELECT id, rel, rel::text, rel::oid = 'u'::regclass::oid FROM t ORDER BY id;
SELECT id FROM t WHERE rel::oid::bigint = 'u'::regclass::oid::bigint;
SELECT id FROM t WHERE (substr(w, 1, 0) || 'scratch')::regclass::text = 'scratch' AND id = 1;
SELECT id FROM t WHERE (substr(w, 1, 0) || 'mood')::regtype::oid::int = 'mood'::regtype::oid::int AND id = 1;
CREATE TABLE lookup (id int, label text);
INSERT INTO lookup VALUES (1, 'one'), (2, 'two');
CREATE FUNCTION label_of(n int) RETURNS text STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT label FROM lookup WHERE id = n); END $$;
CREATE FUNCTION count_of(n int) RETURNS bigint STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT count(*) FROM u WHERE id >= n); END $$;
CREATE FUNCTION pg_temp.twice(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN 2 * n; END $$;
CREATE SEQUENCE counter;
SELECT id, label_of(id), count_of(id), pg_temp.twice(id), nextval('counter') FROM t ORDER BY id;
SELECT id FROM t WHERE label_of(id) = 'two';
SELECT id FROM t WHERE id = count_of(2);
