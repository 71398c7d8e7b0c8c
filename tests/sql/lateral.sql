CREATE TABLE sale (id int, shop int, kind text, code char(3), day date, qty int, price numeric(8,2), rate numeric, load float8, tags int[]) /*by id*/;
CREATE TABLE shop (shop int, town text, size int) /*replicated*/;
CREATE TABLE nothing (id int, kind text, price numeric) /*by id*/;
INSERT INTO sale SELECT i, nullif(i % 5, 4), nullif('k' || i % 3, 'k2'), 'c' || i % 2, date '2024-01-01' + i * 3 % 11, nullif(i * 7 % 6, 5), i * 1.25, round(i / 3.0, i % 3), i * 0.5, CASE WHEN i % 6 > 0 THEN (ARRAY[i, 9, i % 4])[1 : i % 4] END FROM generate_series(1, 17) i;
INSERT INTO shop VALUES (0, 'Ayr', 2), (1, 'Bath', 0), (2, 'Ayr', 1), (7, 'Cork', NULL), (NULL, NULL, 3);
CREATE TABLE big (id int, grp int, v int, note text) /*randomly*/;
INSERT INTO big SELECT i, i % 701, i * 37 % 1009, 'a longer note ' || i % 13 FROM generate_series(1, 12000) i;

-- Set-returning functions
SELECT id, unnest(tags), generate_series(1, qty % 3) FROM sale WHERE id < 8 ORDER BY id;
SELECT id, generate_series(1, unnest(tags) % 3) + 1 FROM sale WHERE id < 4 ORDER BY 1, 2;
SELECT shop, generate_series(1, count(*) / 2) FROM sale GROUP BY 1 ORDER BY 1, 2 LIMIT 5;
SELECT id, tag, n FROM sale, unnest(tags) WITH ORDINALITY u (tag, n) WHERE tag <> 9 ORDER BY 1, 3;
SELECT id, tag FROM sale LEFT JOIN unnest(tags) tag ON tag > 8 WHERE id < 8 ORDER BY 1, 2;
SELECT id, e.* FROM sale, jsonb_each_text(jsonb_build_object('a', id, 'b', kind)) e WHERE id < 3 ORDER BY 1, 2;
SELECT id, r.* FROM sale, ROWS FROM (unnest(tags), upper(kind)) r WHERE id < 4 ORDER BY 1, 2;
SELECT id, name, v FROM sale, LATERAL (VALUES ('price', price), ('qty', qty)) p (name, v) WHERE id < 3 ORDER BY 1, 2;
SELECT count(*), sum(n) FROM sale, generate_series(1, id * 500) n;

-- LATERAL subqueries
SELECT town, top.* FROM shop s, LATERAL (SELECT id, s.size FROM sale WHERE shop = s.shop ORDER BY price DESC LIMIT 2 OFFSET 1) top ORDER BY 1, 2;
SELECT town, top.* FROM shop s, LATERAL (SELECT id FROM sale WHERE shop = s.shop ORDER BY id LIMIT -1) top ORDER BY 1, 2;
SELECT town, top.* FROM shop s, LATERAL (SELECT id FROM sale WHERE shop = s.shop ORDER BY id OFFSET -1) top ORDER BY 1, 2;
SELECT s.shop, t.* FROM shop s LEFT JOIN LATERAL (SELECT id, s.town FROM sale WHERE shop = s.shop AND id > 15) t ON true ORDER BY 1, 2;
SELECT s.shop, t.* FROM shop s, LATERAL (SELECT count(*), max(id), array_agg(id ORDER BY id) FROM sale WHERE shop < s.size) t ORDER BY 1;
SELECT s.shop, t.* FROM shop s, LATERAL (SELECT kind, count(*) FROM sale WHERE shop = s.shop GROUP BY kind) t ORDER BY 1, 2;
SELECT s.shop, t.* FROM shop s, LATERAL (SELECT s.size UNION SELECT qty FROM sale WHERE id = s.shop) t ORDER BY 1, 2;
SELECT s.shop, t.* FROM shop s, LATERAL (SELECT a.id, b.id FROM (SELECT id FROM sale WHERE id <= s.size) a FULL JOIN (SELECT id FROM sale WHERE id = s.shop) b USING (id)) t ORDER BY 1, 2, 3;
SELECT shop, u.* FROM shop JOIN sale USING (shop), LATERAL (SELECT shop + id AS a) t, LATERAL (SELECT a * 2) u WHERE id < 4 ORDER BY 1, 2;

-- Correlation that cannot be lifted
SELECT shop, (SELECT id FROM sale WHERE shop = s.shop ORDER BY price LIMIT 1), (SELECT sum(price) + s.size FROM sale WHERE qty > s.size) FROM shop s ORDER BY 1;
SELECT shop, (SELECT max(id + s.size) FROM sale), (SELECT sum(r) FROM (SELECT rank() OVER (ORDER BY qty) r FROM sale WHERE shop <> s.shop) x) FROM shop s ORDER BY 1;
SELECT shop FROM shop s WHERE size IN (SELECT count(*) FROM sale WHERE shop >= s.shop AND id > 14 GROUP BY code) ORDER BY 1;
SELECT shop, size NOT IN (SELECT qty FROM sale WHERE shop = s.shop ORDER BY id LIMIT 2) FROM shop s ORDER BY 1;
SELECT shop FROM shop s WHERE EXISTS (SELECT FROM sale a WHERE a.shop = s.shop AND a.qty = (SELECT qty FROM sale b WHERE b.id > a.id + s.size ORDER BY id LIMIT 1) - 1) ORDER BY 1;
SELECT shop, (SELECT sum(12 / qty) FROM sale WHERE id = s.shop) FROM shop s ORDER BY 1;
SELECT shop, (SELECT id FROM sale WHERE shop < s.size LIMIT 2) FROM shop s;
SELECT shop, count(*), (SELECT town FROM shop WHERE shop >= s.shop ORDER BY shop LIMIT 1) FROM sale s GROUP BY shop ORDER BY 1;
SELECT id, ARRAY(SELECT unnest(tags)), ARRAY(SELECT town FROM shop WHERE size > qty ORDER BY shop DESC) FROM sale WHERE id < 8 ORDER BY id;
SELECT sum((SELECT v FROM big WHERE grp = b.v ORDER BY id DESC LIMIT 1)) FROM big b WHERE id < 300;
SELECT id, town FROM sale LEFT JOIN shop ON shop.shop = sale.shop AND size IN (SELECT qty FROM sale) AND id < (SELECT avg(id) FROM sale) ORDER BY 1;
SELECT id FROM sale ORDER BY id LIMIT (SELECT count(*) FROM shop) - 3;

-- A guard keeps rows from a subquery
SELECT shop, CASE WHEN size = 0 THEN -1 WHEN size < 3 THEN (SELECT sum(id / s.size) FROM sale WHERE shop = s.shop) ELSE (SELECT max(id / (s.size - 2)) FROM sale) END FROM shop s ORDER BY 1;
SELECT shop FROM shop s WHERE size = 0 OR 3 / size IN (SELECT id FROM sale WHERE id / s.size < 4) ORDER BY 1;
SELECT id, coalesce(kind, (SELECT 'x' || 5 / (s.id % 3) FROM shop WHERE size < s.id LIMIT 1)) FROM sale s ORDER BY 1;
SELECT count(*) FILTER (WHERE found) FROM (SELECT id < 0 AND EXISTS (SELECT FROM shop WHERE 1 / size = 1 AND shop = id) AS found FROM sale) s;

-- Rows that PostgreSQL feeds to the engine
CREATE TABLE plain (shop int PRIMARY KEY, gone int, owner text);
ALTER TABLE plain DROP COLUMN gone;
INSERT INTO plain SELECT i, 'owner ' || i FROM generate_series(0, 5000) i;
SELECT owner, count(*) FROM sale JOIN plain USING (shop) WHERE plain.shop < 3 GROUP BY 1 ORDER BY 1;
SELECT count(*), count(id) FROM plain LEFT JOIN big ON big.grp = plain.shop;
SELECT n, label, count(id) FROM generate_series(3, 5) n JOIN (VALUES (3, 'c'), (4, NULL)) v (n, label) USING (n) LEFT JOIN sale ON shop = n GROUP BY 1, 2 ORDER BY 1;
SELECT id FROM sale WHERE id IN (SELECT max(shop) % 9 FROM plain GROUP BY shop % 3) ORDER BY 1;
UPDATE plain SET owner = kind FROM sale WHERE id = plain.shop AND qty > 1;
DELETE FROM plain WHERE shop IN (SELECT v FROM big WHERE grp = 3);
SELECT count(*), count(DISTINCT owner) FROM plain;
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i * 2 FROM n WHERE i < 20) SELECT i, price FROM n LEFT JOIN sale ON id = i ORDER BY 1;

-- Recursion over Damson tables
WITH RECURSIVE up (id, depth, path) AS (SELECT id::bigint, 0, kind FROM sale WHERE id > 15 UNION ALL SELECT s.id, depth + 1, path || s.code FROM up JOIN sale s ON s.id = up.id / 2) SELECT path, depth FROM up ORDER BY id, depth, path;
WITH RECURSIVE edge AS (SELECT id a, v b FROM big), reach (n) AS (VALUES (1), (2) UNION SELECT b FROM reach JOIN edge ON a = n) SELECT count(*), sum(n) FROM reach JOIN big ON id = n;
WITH RECURSIVE none AS (SELECT id FROM nothing UNION SELECT id + 1 FROM none) SELECT count(*) FROM none;
SET damson.fallback = allow;
WITH RECURSIVE endless (n) AS (SELECT 1 UNION ALL SELECT id FROM endless, sale WHERE id = n) SELECT * FROM endless LIMIT 3;
RESET damson.fallback;

-- A volatile value is computed once for each row
SELECT count(DISTINCT a), count(DISTINCT b), count(*) FILTER (WHERE a = b) FROM (SELECT gen_random_uuid() a, gen_random_uuid() b FROM shop) s JOIN sale ON true;
SELECT count(*) FROM (SELECT id, random() r FROM big) s WHERE r < 0.5 OR r >= 0.5;
SELECT count(*) FROM (SELECT id FROM big ORDER BY random() LIMIT 5) s;

-- A lateral subquery runs only for the rows that pass their own conditions
CREATE TABLE share (id int, parts int) /*by id*/;
INSERT INTO share SELECT i, nullif(i % 4, 3) FROM generate_series(1, 8) i;
SELECT o.id, s.* FROM share o, LATERAL (SELECT sum(id / o.parts) FROM share) s WHERE o.parts > 0 ORDER BY 1;
SELECT o.id, s.* FROM share o LEFT JOIN LATERAL (SELECT id, ntile(o.parts) OVER (ORDER BY id) FROM share WHERE id < 3) s ON true WHERE o.parts > 0 ORDER BY 1, 2;
SELECT o.id, s.* FROM share o JOIN LATERAL (SELECT id, count(*) OVER (ORDER BY id ROWS o.parts PRECEDING) FROM share WHERE id < 3) s ON o.parts IS NOT NULL ORDER BY 1, 2;
SELECT o.id, a.*, b.* FROM share o, LATERAL (SELECT sum(id / o.parts) n FROM share) a, LATERAL (SELECT sum(id / (a.n - 36)) FROM share) b, share p WHERE o.parts > 0 AND 4 / o.parts > 1 AND a.n <> 36 AND p.id = o.id ORDER BY 1;
SELECT * FROM (SELECT o.id, o.parts, n + 1 FROM share o, LATERAL (SELECT sum(id / o.parts) n FROM share) s) v WHERE parts > 0 ORDER BY 1;
SELECT p.id, v.* FROM share p LEFT JOIN (share o CROSS JOIN LATERAL (SELECT sum(id / (o.id + 1)) FROM share) s) v ON v.id = p.id + 4 WHERE v.parts IS NULL ORDER BY 1;
SELECT o.id, s.* FROM share o, LATERAL (SELECT sum(id / o.parts) FROM share) s WHERE o.parts < 2;
