CREATE TABLE sale (id int, shop int, kind text, code char(3), day date, qty int, price numeric(8,2), rate numeric, load float8, tags int[]) /*by id*/;
CREATE TABLE shop (shop int, town text, size int) /*replicated*/;
CREATE TABLE nothing (id int, kind text, price numeric) /*by id*/;
INSERT INTO sale SELECT i, nullif(i % 5, 4), nullif('k' || i % 3, 'k2'), 'c' || i % 2, date '2024-01-01' + i * 3 % 11, nullif(i * 7 % 6, 5), i * 1.25, round(i / 3.0, i % 3), i * 0.5, CASE WHEN i % 6 > 0 THEN (ARRAY[i, 9, i % 4])[1 : i % 4] END FROM generate_series(1, 17) i;
INSERT INTO shop VALUES (0, 'Ayr', 2), (1, 'Bath', 0), (2, 'Ayr', 1), (7, 'Cork', NULL), (NULL, NULL, 3);
CREATE TABLE big (id int, grp int, v int, note text) /*randomly*/;
INSERT INTO big SELECT i, i % 701, i * 37 % 1009, 'a longer note ' || i % 13 FROM generate_series(1, 12000) i;

-- The engine's own functions and frames
SELECT id, row_number() OVER w, rank() OVER w, dense_rank() OVER w FROM sale WINDOW w AS (PARTITION BY shop ORDER BY id DESC) ORDER BY id;
SELECT id, rank() OVER (ORDER BY qty NULLS FIRST, kind), dense_rank() OVER (PARTITION BY kind, code ORDER BY qty DESC), rank() OVER () FROM sale ORDER BY id;
SELECT id, sum(price) OVER w, count(qty) OVER w, avg(rate) OVER w, min(kind) OVER w, max(code) OVER w, count(*) FILTER (WHERE qty > 1) OVER w FROM sale WINDOW w AS (PARTITION BY shop ORDER BY day) ORDER BY id;
SELECT id, sum(load) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING), sum(qty) OVER (PARTITION BY kind), max(rate) OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) FROM sale ORDER BY id;
SELECT id, lag(kind) OVER w, lead(price, 2) OVER w, lag(tags, -1) OVER w, lag(code, 0) OVER w FROM sale WINDOW w AS (PARTITION BY shop ORDER BY id) ORDER BY id;

-- The host's
SELECT id, ntile(3) OVER w, percent_rank() OVER w, cume_dist() OVER w, lag(qty, 1, -1) OVER w, lead(id, qty) OVER w FROM sale WINDOW w AS (PARTITION BY code ORDER BY id) ORDER BY id;
SELECT id, first_value(kind) OVER w, last_value(code) OVER w, nth_value(price, 2) OVER w, array_agg(id) OVER w FROM sale WINDOW w AS (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW) ORDER BY id;
SELECT id, sum(rate) OVER (ORDER BY day RANGE BETWEEN interval '2 days' PRECEDING AND CURRENT ROW), count(*) OVER (ORDER BY qty DESC RANGE BETWEEN 1 FOLLOWING AND 2 FOLLOWING), stddev(price) OVER (ORDER BY qty GROUPS 1 PRECEDING EXCLUDE TIES) FROM sale ORDER BY id;
SELECT sum(id) OVER (ORDER BY id ROWS -1 PRECEDING) FROM sale;
SELECT ntile(0) OVER () FROM sale;
PREPARE framed (int) AS SELECT id, sum(id) OVER (ORDER BY id ROWS $1 PRECEDING) FROM sale WHERE id < 5 ORDER BY id;
SET plan_cache_mode = force_generic_plan;
EXECUTE framed (1);

-- Offsets that differ with the outer row
SELECT o.id, s.* FROM sale o, LATERAL (SELECT id, sum(id) OVER (ORDER BY id ROWS o.id % 3 PRECEDING), count(*) OVER (PARTITION BY code ORDER BY qty GROUPS BETWEEN CURRENT ROW AND o.id % 2 FOLLOWING) FROM sale WHERE id < 6) s WHERE o.id < 5 ORDER BY 1, 2;
SELECT id, (SELECT sum(n) FROM (SELECT count(*) OVER (ORDER BY price RANGE BETWEEN o.rate PRECEDING AND o.price FOLLOWING) n FROM sale WHERE shop = o.shop) s) FROM sale o ORDER BY id;
SELECT shop, (SELECT sum(n) FROM (SELECT count(*) OVER (ORDER BY day RANGE o.size * interval '1 day' PRECEDING) n FROM sale) s) FROM shop o ORDER BY shop;
SELECT (SELECT sum(n) FROM (SELECT count(*) OVER (ORDER BY id ROWS o.qty PRECEDING) n FROM sale) s) FROM sale o;
SELECT id, (SELECT sum(n) FROM (SELECT sum(v) OVER (PARTITION BY grp % 2 ORDER BY id ROWS o.id PRECEDING) n FROM big WHERE id < 3000) s) FROM sale o WHERE id < 4 ORDER BY id;

-- Among other clauses
SELECT shop, sum(price), rank() OVER (ORDER BY sum(price) DESC), sum(sum(qty)) OVER () FROM sale GROUP BY shop HAVING count(*) > 1 ORDER BY shop;
SELECT * FROM (SELECT id, shop, row_number() OVER (PARTITION BY shop ORDER BY id) n FROM sale) s WHERE shop = 1 AND id > 5 ORDER BY id;
SELECT DISTINCT shop, count(*) OVER (PARTITION BY shop) FROM sale ORDER BY 1;
SELECT town, row_number() OVER (ORDER BY shop) FROM shop JOIN sale USING (shop) WHERE id < 3 ORDER BY 2;
SELECT id, row_number() OVER () FROM (SELECT id FROM sale ORDER BY price DESC) s ORDER BY id;
SELECT count(*) OVER (), sum(price) OVER () FROM nothing;
SELECT sum(a), sum(b * id), sum(c * id), max(d), count(e) FROM (SELECT id, rank() OVER w a, sum(v) OVER w b, ntile(4) OVER (PARTITION BY note ORDER BY id) c, max(note) OVER w d, lag(note, 3000) OVER (ORDER BY id) e FROM big WINDOW w AS (PARTITION BY grp % 2 ORDER BY v)) s;

-- What is built on ranks
SELECT DISTINCT ON (shop) shop, id FROM sale ORDER BY shop, price DESC;
SELECT DISTINCT ON (kind, code) id FROM sale ORDER BY code DESC, kind, qty, id LIMIT 4;
SELECT qty FROM sale ORDER BY qty FETCH FIRST 3 ROWS WITH TIES;
SELECT qty FROM sale ORDER BY qty OFFSET 3 FETCH FIRST 3 ROWS WITH TIES;
SELECT qty FROM sale ORDER BY qty OFFSET 1 FETCH FIRST 0 ROWS WITH TIES;
SELECT shop FROM sale INTERSECT SELECT shop FROM shop ORDER BY 1;
SELECT shop FROM sale EXCEPT SELECT shop FROM shop ORDER BY 1;
SELECT qty, code FROM sale INTERSECT ALL SELECT shop, code FROM sale ORDER BY 1, 2;
SELECT qty FROM sale EXCEPT ALL (SELECT shop FROM shop UNION ALL SELECT size * 1.0 FROM shop) ORDER BY 1;
SELECT count(*) FROM (SELECT v FROM big EXCEPT ALL SELECT grp FROM big EXCEPT SELECT id FROM sale) s;
