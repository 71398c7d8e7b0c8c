-- Functions that have kernels, over usual values, the edges of what a kernel takes, and errors.
CREATE TABLE word (id serial, w text) /*by id*/;
INSERT INTO word (w) VALUES (''), (' '), ('a'), ('aaa'), ('  Ab Zz@[`{ '), ('éaÉ'), ('é'), ('ß'), ('a long Word, not inline, aa'), ('日本é日'), ('I'), (NULL);
SELECT a.id, b.id, btrim(a.w, b.w), ltrim(a.w, b.w), rtrim(a.w, b.w), position(b.w IN a.w), strpos(a.w, b.w),
       starts_with(a.w, b.w), replace(a.w, b.w, 'é, and long'), replace(a.w, 'a', b.w), greatest(a.w, b.w), least(a.w, b.w, 'b')
FROM word a, word b ORDER BY 1, 2;
-- In some releases of PostgreSQL, right() overflows on the least integer.
SELECT id, n, left(w, n), right(w, nullif(n, -2147483648)) FROM word, unnest(ARRAY[0, 1, 3, 40, -1, -3, -40, 2147483647, -2147483648, NULL]) n ORDER BY 1, 2;
SELECT trim(w), ltrim(w), rtrim(w), upper(w), lower(w), upper(w COLLATE "C"), upper(w COLLATE "de-x-icu"), lower(w COLLATE "tr-x-icu"),
       w ILIKE '%AB%', w NOT ILIKE 'É_é', w COLLATE "C" ILIKE 'É%', w::char(2) ILIKE 'A_', w COLLATE "tr-x-icu" ILIKE 'i'
FROM word ORDER BY id;
SELECT upper(w COLLATE "C" || w) FROM word WHERE lower(w) LIKE '%é%' ORDER BY id;

CREATE TABLE number (id serial, m numeric, d numeric(18,3), f float8, l bigint, s text) /*by id*/;
INSERT INTO number (m, d, f, l, s) VALUES
  (0, 0, '-0', 0, '0'), (0.000, 0.005, 0.5, -1, '-0'), (-0.5, -0.005, -0.5, 9223372036854775807, '007'),
  (2.5, 999999999999999.999, 1e300, -9223372036854775808, ' 12 '), (-1234.5678, -1.5, 'NaN', 10, '+5'),
  (0.1, 'NaN', '-Infinity', NULL, '2147483647'), (9007199254740993, 1, 2.5, 1, '-2147483648'),
  (1e-35, NULL, NULL, 1, NULL), (1e-36, 1, 1, 1, '1'), (16777217.000000000000000001, 1, 1, 1, '1'),
  (664613997892457936451903530140172287, 1, 1, 1, '1'), (-6.64613997892457936451903530140172287, 1, 1, 1, '1'),
  ('NaN', 1, 1, 1, '1'), ('Infinity', 1, 1, 1, '1'), (NULL, 1, 1, 1, '1');
SELECT floor(m), ceil(m), trunc(m), trunc(m, 2), trunc(m, -2), sign(m), m::text, m::float8, m::real, m::text::numeric FROM number ORDER BY id;
SELECT floor(d), ceiling(d), trunc(d, 5), sign(d), d::varchar, d::float8, d::numeric(18,2), d::numeric(30,10), d::numeric(17,-1) FROM number ORDER BY id;
SELECT floor(f), ceil(f), trunc(f), sign(f), l::text, l::text::bigint, id::smallint::text, s::int, s::bigint, s::numeric FROM number ORDER BY id;
SELECT greatest(m, d), least(d, m, 0.0), greatest(d, d + 1, NULL), least(f, 0), greatest(l, id) FROM number ORDER BY id;
SELECT sum(m::numeric(5,1)), sum(d::numeric(3,2) * 2) FROM number WHERE id IN (1, 2, 3, 5);
SELECT m::numeric(4,1) FROM number WHERE id = 5;
SELECT m::numeric(4,1) FROM number WHERE id = 14;
SELECT d::numeric(17,2) FROM number WHERE id = 4;
SELECT (s || '0')::int FROM number WHERE id = 6;
SELECT (s || '.5')::int FROM number WHERE id = 1;
SELECT (s || '.5.')::numeric FROM number WHERE id = 1;
SELECT left(s, 1)::bigint FROM number WHERE id = 2;
SELECT count(*) FROM number WHERE CASE WHEN s NOT LIKE '-%' THEN left(s, 2)::int END > 0;
SELECT count(*) FROM number a LEFT JOIN number b ON a.id = b.id + 10 WHERE greatest(b.l, 1) > 0;

CREATE TABLE moment (id serial, d date, t timestamp) /*by id*/;
INSERT INTO moment (t) SELECT timestamp '1999-12-20 23:59:59.999999' + g * g * interval '1 day 1:07:11.3' FROM generate_series(0, 70) g;
INSERT INTO moment (t) SELECT make_date(year, 12, 28) + g FROM unnest(ARRAY[-1, 1899, 2004, 2020, 9999]) year, generate_series(0, 7) g;
INSERT INTO moment (t) VALUES ('2000-02-29'), ('2024-01-31 00:00:00.1'), ('1900-03-31 12:00'), ('1969-12-31 23:59:59.5'), ('infinity'), ('-infinity'), (NULL);
UPDATE moment SET d = t;
SELECT format('SELECT extract(%1$s FROM t), date_part(%1$L, t) FROM moment ORDER BY id', field),
       format('SELECT extract(%1$s FROM d) FROM moment ORDER BY id', field),
       format('SELECT date_trunc(%1$L, t) FROM moment ORDER BY id', field)
FROM unnest('{year,quarter,month,week,day,hour,minute,second,dow,isodow,doy,isoyear,epoch}'::text[]) field \gexec
SELECT t + interval '1 mon', t - interval '13 mons 2 days 00:00:00.5', d + interval '1 year', d - interval '-1 day 25 hours', t - interval '2000 years'
FROM moment ORDER BY id;
SELECT t + interval '293000 years' FROM moment WHERE id = 1;
INSERT INTO moment (d, t) VALUES ('300000-01-01', '294276-12-31'), ('300000-01-02', 'infinity');
SELECT d + interval '1 day' FROM moment WHERE t = '294276-12-31';
SELECT id, d < t, d = t, t >= d, d IS DISTINCT FROM t, nullif(d, t), d > timestamp '2004-12-30 01:00' FROM moment ORDER BY id;
SELECT count(*) FROM moment a JOIN moment b ON a.d = b.t;
