CREATE TABLE t (id int, s smallint, i int, b bigint, n numeric(6,2), f float8, w text, d date, at timestamp) /*by id*/;
CREATE TABLE numeral (id int) /*replicated*/;
INSERT INTO t VALUES
    (1, 32767, 2147483647, 9223372036854775807, 9999.99, 1e308, '12', '2020-02-29', '2020-02-29 00:00'),
    (2, -32768, -2147483648, -9223372036854775808, -0.05, -0.5, 'né%_', 'infinity', '-infinity'),
    (3, 0, 0, 0, 0, 0, '', '0001-01-01 BC', '1999-12-31 23:59:59.5'),
    (4, 7, -7, 2, 2.5, 2.5, '7', '1999-12-31', '2000-01-01'),
    (5, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO numeral VALUES (1), (4);

SELECT s / 2, i % 3, b / -2, n * n, n / 3, n % 2, f / 4, s + 0.5, i * 1.0::real, abs(n), -n FROM t ORDER BY id;
SELECT n::int, n::smallint, i::numeric, b::float8, i::real, round(n, 1), round(n, -2), (i > 0)::int FROM t ORDER BY id;
SELECT w || w, length(w), substr(w, 2), substring(w FROM 0 FOR 3), w LIKE '%\%\_', w NOT LIKE '_' FROM t ORDER BY id;
SELECT d + 1, d::timestamp, at::date, extract(year FROM d), extract(month FROM d), d < timestamp '2000-01-01', d = at FROM t ORDER BY id;
SELECT nullif(timestamp '1999-12-31', d), nullif(d, timestamp '1999-12-31'), nullif(s, 7::bigint), nullif(n, 2.5) FROM t ORDER BY id;
SELECT i IN (0, -7, NULL), i NOT IN (0, 3000000000), n IN (2.500, 0), w IN ('', '7'), i = ANY ('{}'), s < ALL ('{8,9}') FROM t ORDER BY id;
SELECT CASE i WHEN 0 THEN n WHEN -7 THEN 1.234 ELSE b END, coalesce(n, i, 1.5), i IS DISTINCT FROM s, (i > 0) IS NOT FALSE FROM t ORDER BY id;
SELECT id FROM t WHERE n > 2.499 AND n <= 1e30 AND i < 3000000000 AND s <> 100000 ORDER BY id;
SELECT id FROM t WHERE n = 2.501 OR id = 1.5 OR b > 9223372036854775807 OR n = 'NaN';

-- Errors
SELECT s + s FROM t WHERE id = 1;
SELECT -s FROM t WHERE id = 2;
SELECT i + 1 FROM t WHERE id = 1;
SELECT i / -1 FROM t WHERE id = 2;
SELECT i % -1, b % -1 FROM t WHERE id = 2;
SELECT abs(b) FROM t WHERE id = 2;
SELECT b::int FROM t WHERE id = 1;
SELECT f * 10 FROM t WHERE id = 1;
SELECT f::real FROM t WHERE id = 1;
SELECT sum(1 / i) FROM t;
SELECT sum(1 / n) FROM t;
SELECT sum(1 / f) FROM t;
SELECT max(n::numeric(3,1)) FROM t;
SELECT w::int FROM t WHERE id = 2;
SELECT substr(w, 1, i) FROM t WHERE id = 4;
SELECT d - d FROM t WHERE id = 2;
SELECT d + i FROM t WHERE id = 1;

-- Guards
SELECT id FROM t WHERE 14 / i < 0 AND i <> 0 ORDER BY id;
SELECT id FROM t WHERE i = 0 OR 14 / i < 0 ORDER BY id;
SELECT id FROM t WHERE w ~ '^\d+$' AND w::int > 7 ORDER BY id;
SELECT CASE WHEN i <> 0 THEN 14 / i END, coalesce(nullif(i, -7), 1 / i), to_hex(CASE WHEN s <> 0 THEN 14 / s END) FROM t ORDER BY id;
SELECT id FROM (SELECT id, 14 / i AS q FROM t WHERE i <> 0) s WHERE q < 0;
SELECT q FROM (SELECT i, 14 / i AS q FROM t) s WHERE i <> 0 ORDER BY 1;
SELECT count(*) FROM (SELECT 14 / i FROM t) s;
SELECT v.number FROM (SELECT id, w::int AS number FROM t) v JOIN numeral USING (id) ORDER BY 1;
SELECT v.number FROM (SELECT id::text, w::int AS number FROM t) v WHERE id IN (SELECT id::text FROM numeral) ORDER BY 1;
SELECT count(*) FROM t a JOIN t b ON a.id <> b.id AND 12 / (a.id - b.id) > 3;
SELECT a.id, b.id FROM t a LEFT JOIN t b ON b.i <> 0 AND a.id = -14 / b.i ORDER BY 1, 2;
SELECT s FROM t GROUP BY s HAVING min(i) <> 0 AND 14 / min(i) < 0;
SELECT CASE WHEN id > 9 THEN current_setting('work_mem')::int END FROM t WHERE id = 1;
SELECT id FROM (SELECT id, current_setting('no.such_setting') FROM t) s ORDER BY 1;
SELECT count(*) FROM t WHERE id = current_setting('no.such_setting', true)::int + 0 AND current_setting('work_mem') = '';
