CREATE TABLE t (g int, s smallint, i int, b bigint, n numeric(10,2), m numeric, r real, f float8, w text, d date, yes boolean) /*by i*/;

-- No input, and nothing but NULLs
SELECT count(*), count(i), sum(i), sum(b), sum(n), avg(i), avg(f), min(w), max(d), bool_and(yes), count(DISTINCT i) FROM t;
SELECT g, count(*) FROM t GROUP BY g;
SELECT 1 FROM t HAVING count(*) = 0;
SELECT 1 FROM t HAVING true;
SELECT count(*) FROM t GROUP BY 1 + 1;
INSERT INTO t (g) SELECT NULL FROM generate_series(1, 3);
ANALYZE t;
SELECT g, count(*), count(i), sum(n), avg(b), min(f), count(DISTINCT w), count(*) FILTER (WHERE yes) FROM t GROUP BY g;
SELECT count(*) FROM t a JOIN t b USING (i) WHERE a.w = 'x' OR a.n BETWEEN 1 AND 2;

INSERT INTO t SELECT k % 3, k % 100, k, k * 1000003::bigint, k * 0.01, round(k / 7.0, k % 5), k % 8 * 0.5, k * 0.25,
    'word number ' || k % 50, date '2020-01-01' + k % 400, k % 1000 <> 0 FROM generate_series(1, 6000) k;
SELECT g, sum(s), sum(i), sum(b), sum(n), sum(m), sum(r), sum(f) FROM t GROUP BY g ORDER BY g;
SELECT g, avg(s), avg(i), avg(b), avg(n), avg(m), avg(r), avg(f) FROM t GROUP BY g ORDER BY g;
SELECT g, min(s), max(b), min(n), max(m), max(r), min(w), max(w), max(d), bool_and(yes), bool_or(NOT yes), every(i > 0) FROM t GROUP BY g ORDER BY g;
SELECT pg_typeof(sum(s)), pg_typeof(sum(b)), pg_typeof(avg(r)), pg_typeof(sum(r)) FROM t;
SELECT sum(n * n * n), sum(n * m), sum(n / 3), avg(n / 7), sum(b * n), sum(-n) FROM t;
SELECT g, count(DISTINCT s), sum(DISTINCT s), avg(DISTINCT s), count(*), sum(n), max(w) FROM t GROUP BY g ORDER BY g;
SELECT count(DISTINCT g), avg(DISTINCT g) FROM t GROUP BY g ORDER BY 2;
SELECT avg(DISTINCT r), sum(DISTINCT r), count(DISTINCT r) FROM t;
SELECT count(*) FILTER (WHERE g = 1), sum(100 / g) FILTER (WHERE g <> 0), count(DISTINCT w) FILTER (WHERE i < 9), avg(n) FILTER (WHERE false) FROM t;
SELECT count(*), sum(c) FROM (SELECT b, count(*) AS c FROM t GROUP BY b) s;
SELECT g + 1, (g + 1) * 2, sum(i) / count(*) FROM t GROUP BY g + 1 HAVING min(i) > 1 ORDER BY 1;
SELECT DISTINCT g + 1, g + 1, 'same' FROM t ORDER BY 1;
SELECT DISTINCT count(*) FROM t GROUP BY s ORDER BY 1;
SELECT extract(year FROM d), yes, count(*) FROM t GROUP BY 1, 2 ORDER BY 1, 2;

-- Sums that outgrow 64 and 128 bits, and special values
CREATE TABLE wide (g int, b bigint, n numeric(18,0), m numeric, f float8) /*randomly*/;
INSERT INTO wide SELECT 1, 9223372036854775807, 999999999999999999, 1e37 * 9, 0 FROM generate_series(1, 3000);
INSERT INTO wide SELECT 2, -9223372036854775808, -999999999999999999, 1e-30, '-0' FROM generate_series(1, 3000);
INSERT INTO wide VALUES (3, 1, 'NaN', 'NaN', 'NaN'), (3, 2, 5, 1.5, 1), (4, 0, 0, 'Infinity', 'Infinity'), (4, 0, 0, 2, 2),
    (5, 0, 0, 'Infinity', 'Infinity'), (5, 0, 0, '-Infinity', '-Infinity'), (6, 0, 0, 1.50, 1), (6, 0, 0, -1.500, -1),
    (7, 0, 0, 1e200, NULL), (7, 0, 0, 1e-200, NULL);
SELECT g, sum(b), avg(b), sum(n), avg(n), max(n), sum(n * n) FROM wide GROUP BY g ORDER BY g;
SELECT g, sum(m), avg(m), min(m), max(m) FROM wide GROUP BY g ORDER BY g;
SELECT g, sum(f), avg(f), min(f), max(f) FROM wide GROUP BY g ORDER BY g;
SELECT sum(b), sum(n), sum(m) FROM wide WHERE g < 3;
SELECT count(DISTINCT f) FROM wide;
SELECT sum(f + 1e308) FROM wide WHERE g = 1;
SELECT sum(b)::bigint FROM wide WHERE g = 1;

-- Equal values that look different make one group
CREATE TABLE alike (m numeric) /*by m*/;
INSERT INTO alike VALUES (1), (1.0), (1.000), (2.50), (1e30), (1000000000000000000000000000000.00);
SELECT trim_scale(m), count(*), sum(m) FROM alike GROUP BY m ORDER BY 1;
SELECT m, count(*) FROM alike GROUP BY m HAVING m::text = '1.0';

-- An average that is too small is zero, but a quotient is an error
CREATE TABLE tiny (id int, f float8) /*by id*/;
INSERT INTO tiny VALUES (1, 5e-324), (2, 0), (3, 0);
SELECT avg(f), avg(-f) FROM tiny;
SELECT id, avg(f) OVER (ORDER BY id) FROM tiny ORDER BY id;
SELECT avg(f), sum(f) / count(f) FROM tiny;
