-- Types that the engine compares through sort keys. Ranks show the whole order, ties included.
CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
CREATE DOMAIN moods AS mood[];
CREATE TYPE entry AS (gone int, n numeric, mood mood, word text COLLATE "en-x-icu");
ALTER TYPE entry DROP ATTRIBUTE gone;
CREATE TYPE word_range AS RANGE (subtype = text, collation = "en-x-icu");
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE sample (id int, kind text, v text) /*by id*/;
INSERT INTO sample
SELECT row_number() OVER (), kind, v
FROM (VALUES
  ('interval', ARRAY['1 day', '24 hours', '1 mon', '30 days', '-1 day +25 hours', '-1 us', '0', '178000000 years', '-178000000 years']),
  ('timetz', ARRAY['10:00+02', '09:00+01', '08:00+00', '23:00-12', '00:00+14', '10:00+02']),
  ('"char"', ARRAY['', 'a', 'B', '\377', 'a']),
  ('name', ARRAY['', 'a', 'B', 'a ', 'é', 'a']),
  ('oid', ARRAY['0', '255', '256', '4294967295', '256']),
  ('money', ARRAY['-1', '0', '2.56', '1', '1.00']),
  ('pg_lsn', ARRAY['0/FF', '0/100', 'FFFFFFFF/0', '0/100']),
  ('macaddr', ARRAY['ff:00:00:00:00:00', '00:00:00:00:00:ff', '7f:00:00:00:00:00']),
  ('inet', ARRAY['10.0.0.1', '10.0.0.1/8', '10.0.0.0/8', '10.0.0.0/9', '10.128.0.0/9', '10.200.0.0/8', '9.0.0.0/32', '0.0.0.0/0', '::1', '::/0']),
  ('varbit', ARRAY['', '0', '00', '1', '10', '01', '00000000', '000000000', '000000001', '100000000']),
  ('int[]', ARRAY['{}', '{1}', '{-1}', '{1,NULL}', '{NULL}', '{1,2}', '{{1,2}}', '{{1},{2}}', '[0:1]={1,2}', '{1,2,3}', '{1,2}']),
  ('numeric[]', ARRAY['{0}', '{0.00}', '{1.0}', '{1}', '{-1}', '{-1.0001}', '{1.0001}', '{10000}', '{1e-40}', '{-1e-40}', '{1e60}', '{-1e60}', '{NaN}', '{Infinity}', '{-Infinity}', '{1,1}', '{-1,1}']),
  ('real[]', ARRAY['{0}', '{-0}', '{NaN}', '{Infinity}', '{-Infinity}', '{-1.5}', '{-2}', '{1e-40}']),
  ('bytea[]', ARRAY['{""}', '{"\\x00"}', '{"\\x0000"}', '{"\\x0001"}', '{"\\x01"}', '{"","\\x00"}', '{"\\xff"}']),
  ('bpchar[]', ARRAY['{a}', '{"a "}', '{a,b}', '{"a b"}', '{""}']),
  ('smallint[]', ARRAY['{-32768}', '{32767}', '{-1}', '{256}', '{1}']),
  ('jsonb', ARRAY['null', '1', '1.0', '-2', '"a"', '"b"', 'true', 'false', '[]', '[1]', '[1.00]', '[[]]', '[null]', '[1,2]', '[{}]', '{}', '{"b":1}', '{"aa":1}', '{"b":1,"aa":2}', '{"a":{"a":[1]}}', '{"a":"x"}']),
  ('numrange', ARRAY['empty', '(,)', '(,1)', '(,1]', '[1,1]', '[1,2)', '(1,2)', '[1.0,2.00)', '[1,2]', '[1,)']),
  ('datemultirange', ARRAY['{}', '{(,)}', '{[2020-01-01,2020-01-02]}', '{[2020-01-01,2020-01-03)}', '{[2020-01-01,2020-01-03),[2021-01-01,)}']),
  ('word_range', ARRAY['[a,B]', '[A,b]', '[a,b]', '(a,b]']),
  ('mood', ARRAY['glad', 'sad', 'calm', 'sad']),
  ('moods', ARRAY['{glad}', '{sad,glad}', '{calm}', '{sad}', '{calm}']),
  ('entry', ARRAY['(1,sad,a)', '(1.0,sad,a)', '(1,sad,B)', '(1,sad,A)', '(1,glad,)', '(1,,a)', '(,,)']),
  ('text COLLATE "en-x-icu"', ARRAY['', 'a', 'A', 'b', 'B', 'ä', 'a ', 'é', U&'e\0301', repeat('ab', 900)]),
  ('char(3) COLLATE "sv-x-icu"', ARRAY['a', 'a ', 'z', 'ä', 'A']),
  ('text COLLATE caseless', ARRAY['', 'a', 'A', 'b', 'ä', 'a ', 'é', U&'E\0301'])
) kinds (kind, list), unnest(list || NULL::text) v;

CREATE VIEW kinds AS SELECT DISTINCT kind FROM sample;
SELECT format($$SELECT id, rank() OVER (ORDER BY v::%1$s), count(*) OVER (PARTITION BY v::%1$s)
                FROM sample WHERE kind = %1$L ORDER BY v::%1$s DESC, id$$, kind),
       format($$WITH s AS MATERIALIZED (SELECT id, v::%1$s FROM sample WHERE kind = %1$L)
                SELECT count(*), count(DISTINCT a.v), count(*) FILTER (WHERE a.v < c.v),
                       count(*) FILTER (WHERE a.v IS DISTINCT FROM c.v)
                FROM s a FULL JOIN s b ON a.v = b.v, s c$$, kind)
FROM kinds ORDER BY kind \gexec

CREATE TABLE diary (id int, mood mood, span interval, word text COLLATE caseless, tags int[]) /*by span*/;
CREATE TABLE rule (mood mood, span interval) /*by mood*/;
INSERT INTO diary
SELECT g, (enum_range(NULL::mood))[g % 4], g % 5 * interval '24 hours', (ARRAY['a', 'A', 'b'])[g % 4], ARRAY[g % 3]
FROM generate_series(1, 3000) g;
INSERT INTO rule VALUES ('sad', '1 day'), ('glad', '2 days'), (NULL, NULL);
ALTER TYPE mood ADD VALUE 'grim' BEFORE 'sad';
INSERT INTO rule VALUES ('grim', '0');
SELECT rule.mood, count(id) FROM rule LEFT JOIN diary USING (span) GROUP BY 1 ORDER BY 1;
SELECT mood, tags, count(*) FROM diary JOIN rule USING (mood) GROUP BY ROLLUP (1, 2) ORDER BY 1, 2;
SELECT mood FROM rule EXCEPT SELECT mood FROM diary ORDER BY 1;
SELECT mood FROM rule WHERE mood NOT IN (SELECT mood FROM diary WHERE mood > 'grim');
SELECT mood, (SELECT count(*) FROM diary d WHERE d.mood < r.mood) FROM rule r ORDER BY 1;
SELECT count(*) FILTER (WHERE mood IN ('sad', 'grim')), count(*) FILTER (WHERE mood <> 'calm'),
       count(*) FILTER (WHERE span NOT IN ('1 day', '48 hours')), count(*) FILTER (WHERE word IN ('A', 'c')),
       count(nullif(span, '1 day')), count(*) FILTER (WHERE tags >= '{1}'), min(mood), max(span)
FROM diary;
SELECT count(DISTINCT (mood, word)), count(DISTINCT ROW(id % 2, tags)) FROM diary;
SELECT (id % 2, mood), count(*) FROM diary GROUP BY 1 ORDER BY 1 DESC;
PREPARE later (mood) AS SELECT count(*) FROM diary WHERE mood > $1;
SET plan_cache_mode = force_generic_plan;
EXECUTE later('sad');
ALTER TYPE mood ADD VALUE 'fine' AFTER 'calm';
EXECUTE later('fine');
