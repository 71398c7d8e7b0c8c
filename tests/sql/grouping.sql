CREATE TABLE sale (id int, shop int, kind text, code char(3), day date, qty int, price numeric(8,2), rate numeric, load float8, tags int[]) /*by id*/;
CREATE TABLE shop (shop int, town text, size int) /*replicated*/;
CREATE TABLE nothing (id int, kind text, price numeric) /*by id*/;
INSERT INTO sale SELECT i, nullif(i % 5, 4), nullif('k' || i % 3, 'k2'), 'c' || i % 2, date '2024-01-01' + i * 3 % 11, nullif(i * 7 % 6, 5), i * 1.25, round(i / 3.0, i % 3), i * 0.5, CASE WHEN i % 6 > 0 THEN (ARRAY[i, 9, i % 4])[1 : i % 4] END FROM generate_series(1, 17) i;
INSERT INTO shop VALUES (0, 'Ayr', 2), (1, 'Bath', 0), (2, 'Ayr', 1), (7, 'Cork', NULL), (NULL, NULL, 3);
CREATE TABLE big (id int, grp int, v int, note text) /*randomly*/;
INSERT INTO big SELECT i, i % 701, i * 37 % 1009, 'a longer note ' || i % 13 FROM generate_series(1, 12000) i;

-- Grouping sets
SELECT shop, kind, grouping(shop, kind), count(*), sum(price), avg(qty), min(day) FROM sale GROUP BY ROLLUP (shop, kind) ORDER BY 3, 1, 2;
SELECT code, qty % 2, grouping(qty % 2), count(qty), count(DISTINCT shop) FROM sale GROUP BY CUBE (code, qty % 2) HAVING count(*) > 2 ORDER BY 1, 2, 3;
SELECT shop, sum(shop), sum(1), string_agg(kind, ',' ORDER BY id) FROM sale GROUP BY GROUPING SETS (shop, (), ()) ORDER BY 1, 2;
SELECT kind, count(*), count(1), sum(price), array_agg(id), count(DISTINCT id) FROM nothing GROUP BY ROLLUP (kind);
SELECT kind, count(*) FROM nothing GROUP BY GROUPING SETS (kind, (), ());
SELECT count(*) FROM nothing GROUP BY ();
SELECT 1 FROM nothing GROUP BY GROUPING SETS ((), ());
SELECT shop, kind FROM sale GROUP BY DISTINCT ROLLUP (shop, kind), ROLLUP (shop) HAVING shop IS NULL OR shop = 1 ORDER BY 1, 2;
SELECT kind::bpchar, grouping(kind::bpchar), max(id) FROM sale GROUP BY ROLLUP (1) ORDER BY 2, 1;
SELECT shop, grouping(shop) FROM sale GROUP BY shop ORDER BY 1;
SELECT count(*), sum(n), sum(g) FROM (SELECT count(*) n, grouping(grp, note) g FROM big GROUP BY CUBE (grp, note)) s;

-- Several DISTINCT aggregates
SELECT count(DISTINCT shop), count(DISTINCT kind), sum(DISTINCT qty), avg(DISTINCT qty), count(*), sum(qty), max(price) FROM sale;
SELECT code, count(DISTINCT shop) FILTER (WHERE id > 9), avg(DISTINCT load::real), count(kind) FROM sale GROUP BY 1 ORDER BY 1;
SELECT count(DISTINCT id), count(DISTINCT kind), count(*) FROM nothing;
SELECT note, count(DISTINCT grp), count(DISTINCT v), count(*) FROM big GROUP BY 1 ORDER BY 1;

-- The host's aggregates
SELECT shop, array_agg(id ORDER BY price DESC), string_agg(DISTINCT kind, '+'), stddev(price), var_pop(rate), bit_or(qty), count(*), count(DISTINCT code), jsonb_object_agg(id, code) FILTER (WHERE id > 9) FROM sale GROUP BY shop ORDER BY shop;
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY load), mode() WITHIN GROUP (ORDER BY code), rank(3) WITHIN GROUP (ORDER BY qty), max(tags), json_agg(ROW(id, kind) ORDER BY id) FILTER (WHERE id < 3) FROM sale;
SELECT shop, percentile_disc(shop / 4.0) WITHIN GROUP (ORDER BY id) FROM sale GROUP BY shop ORDER BY 1;
SELECT array_agg(id), regr_count(id, id), rank(3) WITHIN GROUP (ORDER BY id), count(*), sum(price) FROM nothing;
SELECT array_agg(10 / qty ORDER BY id) FILTER (WHERE qty <> 0) FROM sale;
SELECT md5(string_agg(id::text, ',')) FROM (SELECT id FROM big ORDER BY v, id) s;
SELECT sum(length(a)), sum(d) FROM (SELECT string_agg(note, '') a, stddev_samp(v) d FROM big GROUP BY grp) s;
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE FUNCTION step(mood[], int) RETURNS mood[] IMMUTABLE LANGUAGE sql AS $$ SELECT $1 || CASE WHEN $2 > 8 THEN 'high' ELSE 'low' END::mood $$;
CREATE AGGREGATE moods(int) (sfunc = step, stype = mood[], initcond = '{}');
SELECT shop, moods(id ORDER BY id) FROM sale GROUP BY 1 ORDER BY 1;
SELECT id, moods(id) OVER (ORDER BY id ROWS 1 PRECEDING) FROM sale WHERE id BETWEEN 7 AND 10 ORDER BY 1;

-- A column that depends on the primary key
CREATE TABLE keyed (id int PRIMARY KEY, name text) /*by id*/;
INSERT INTO keyed VALUES (1, 'one'), (2, 'two');
SELECT k.id, name, count(*) FROM keyed k JOIN sale ON shop = k.id GROUP BY k.id ORDER BY 1;

-- A dense integer key indexes its groups. Its range grows both ways, wraps, breaks off and has NULLs.
CREATE TABLE dense (id int, up int, down bigint, top bigint, bottom int, jumpy bigint, holed int) /*by id in order of id*/;
INSERT INTO dense
SELECT i, i / 3, -i / 2, CASE WHEN i < 20000 THEN 9223372036854775807 - i % 700 ELSE -9223372036854775808 + i % 700 END,
       -2147483648 + i % 3000, i % 500 + CASE WHEN i / 5000 % 2 = 1 THEN 1e15::bigint * (i % 3) ELSE 0 END,
       CASE WHEN i % 9000 > 0 THEN i % 50 END
FROM generate_series(1, 40000) i;
ANALYZE dense;
SELECT count(*), sum(k * n), max(n) FROM (SELECT up k, sum(id) n FROM dense GROUP BY 1) g;
SELECT count(*), sum(k * n), max(n) FROM (SELECT down k, sum(id) n FROM dense GROUP BY 1) g;
SELECT count(*), sum(k::numeric * n), max(n) FROM (SELECT top k, count(*) n FROM dense GROUP BY 1) g;
SELECT count(*), sum(k * n), max(n) FROM (SELECT bottom k, count(*) n FROM dense GROUP BY 1) g;
SELECT count(*), sum(k::numeric * n), max(n) FROM (SELECT jumpy k, count(*) n FROM dense GROUP BY 1) g;
SELECT count(*), sum(k * n), max(n) FROM (SELECT holed k, count(*) n FROM dense GROUP BY 1) g;
-- With this many groups expected, the range slides along, and comes back to the same keys.
SELECT count(*), sum(k * n), max(n)
FROM (SELECT a.up * 5 + b.id k, count(*) n FROM dense a, (SELECT id % 3 id FROM dense WHERE id <= 16) b GROUP BY 1) g;
