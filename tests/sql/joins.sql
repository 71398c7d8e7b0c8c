CREATE TABLE item (id int, kind smallint, maker bigint, price numeric(8,2), name text) /*by id*/;
CREATE TABLE maker (id bigint, town text, rating float8) /*by id*/;
CREATE TABLE kind (id int, label varchar(10)) /*replicated*/;
CREATE TABLE sale (item int, amount numeric, note text) /*randomly*/;
CREATE TABLE nothing (id int) /*by id*/;
INSERT INTO item SELECT i, nullif(i % 4, 3), nullif(i % 6, 0), i * 0.25, 'item ' || i FROM generate_series(1, 12) i;
INSERT INTO item VALUES (NULL, NULL, NULL, NULL, NULL), (3, 0, 2, 0.75, 'twin');
INSERT INTO maker VALUES (1, 'Ayr', 0), (2, 'Bath', '-0'), (3, NULL, 'NaN'), (9, 'Ayr', 'NaN'), (NULL, 'Cork', 1.5);
INSERT INTO kind VALUES (0, 'none'), (1, 'one'), (1, 'uno'), (7, 'unused'), (NULL, 'null');
INSERT INTO sale SELECT nullif(i % 20, 19), (i % 9) * 0.250, 'n' || i % 3 FROM generate_series(1, 5000) i;
ANALYZE item, sale;

-- A join at the very top of the plan
SELECT i.name FROM item i JOIN maker m ON m.id = i.maker WHERE i.id = 1;
WITH pair AS MATERIALIZED (SELECT i.id FROM item i JOIN maker m ON m.id = i.maker) SELECT sum(id) FROM pair;

-- Each kind, with the replicated side on either hand
SELECT i.id, k.label FROM item i JOIN kind k ON k.id = i.kind ORDER BY 1, 2;
SELECT i.id, k.label FROM item i LEFT JOIN kind k ON k.id = i.kind ORDER BY 1, 2;
SELECT i.id, k.label FROM kind k LEFT JOIN item i ON k.id = i.kind ORDER BY 1, 2;
SELECT i.id, k.label FROM kind k FULL JOIN item i ON k.id = i.kind AND i.id > 4 ORDER BY 1, 2;
SELECT a.label, b.label FROM kind a FULL JOIN kind b ON a.id = b.id + 1 ORDER BY 1, 2;
SELECT id, count(*) FROM item FULL JOIN maker USING (id) FULL JOIN kind USING (id) GROUP BY id ORDER BY 1;
SELECT * FROM kind NATURAL JOIN maker ORDER BY 1, 2;

-- The NULLs that an outer join adds lie on every segment
SELECT m.id, count(*) FROM item i LEFT JOIN maker m ON m.id = i.id GROUP BY m.id ORDER BY 1;
SELECT DISTINCT i.id IS NULL, m.id FROM item i FULL JOIN maker m ON m.id = i.id ORDER BY 1, 2;

-- ON and WHERE differ
SELECT count(*), count(m.id) FROM item i LEFT JOIN maker m ON m.id = i.maker AND i.id < 3;
SELECT count(*) FROM item i LEFT JOIN maker m ON m.id = i.maker WHERE m.town IS NULL;
SELECT count(*) FROM item i LEFT JOIN maker m ON m.id = i.maker WHERE m.town = 'Ayr' OR i.id > 10;
SELECT count(*) FROM item i LEFT JOIN maker m ON m.id = i.maker WHERE coalesce(m.town, '') <> 'Ayr';
SELECT count(*), count(m.id) FROM item i LEFT JOIN maker m ON false;
SELECT count(*) FROM item i FULL JOIN maker m ON false;
SELECT i.id, m.one, m.town FROM item i
    LEFT JOIN (SELECT id, 1 AS one, coalesce(town, '?') AS town FROM maker) m ON m.id = i.id ORDER BY 1;

-- Keys of different types, and equal values that look different
SELECT count(*), sum(s.amount) FROM sale s JOIN item i ON i.price = s.amount;
SELECT count(*) FROM sale s JOIN maker m ON m.id = s.amount;
SELECT count(*) FROM sale s JOIN maker m ON m.rating = s.amount;
SELECT a.id, b.id, a.rating, b.rating FROM maker a JOIN maker b ON a.rating = b.rating ORDER BY 1, 2;
SELECT DISTINCT i.price, s.amount FROM sale s JOIN item i ON i.price = s.amount WHERE i.price = 0.5;
SELECT b.id, b.rating FROM maker a JOIN maker b ON a.rating = b.rating WHERE a.rating = 0 AND b.rating::text = '-0';

-- No keys, and no links at all
SELECT count(*) FROM item a JOIN item b ON a.price < b.price;
SELECT count(*) FROM item a JOIN item b ON a.kind IS NOT DISTINCT FROM b.kind;
SELECT count(*) FROM item a LEFT JOIN maker m ON a.id = m.id OR a.maker = m.id;
SELECT count(*) FROM item, maker, kind;
SELECT count(*) FROM item i, maker m, kind k, sale s WHERE i.maker = m.id AND k.id = s.item;
SELECT count(*) FROM item i, maker m, kind k WHERE i.id + m.id = k.id;

-- Empty sides
SELECT count(*) FROM item JOIN nothing USING (id);
SELECT count(*) FROM item LEFT JOIN nothing USING (id);
SELECT count(*) FROM nothing FULL JOIN item USING (id);
SELECT count(*) FROM nothing, sale;
ANALYZE nothing;
SELECT count(*) FROM item LEFT JOIN nothing n ON n.id = item.id AND n.id > 3;

-- More relations than are searched in full
SELECT count(*) FROM item a JOIN item b USING (id) JOIN item c USING (id) JOIN item d USING (id)
    LEFT JOIN item e USING (id) JOIN item f USING (id) JOIN item g USING (id) LEFT JOIN maker h USING (id)
    JOIN item i USING (id) JOIN item j USING (id) LEFT JOIN kind k USING (id) JOIN item l USING (id);

-- No output columns
SELECT FROM item;
SELECT FROM item JOIN maker USING (id);
SELECT count(*) FROM (SELECT FROM item UNION ALL SELECT FROM kind) s;
SELECT FROM item GROUP BY kind ORDER BY kind LIMIT 2;
SELECT FROM item HAVING count(*) > 1;
WITH s AS MATERIALIZED (SELECT FROM kind) SELECT FROM s, s other WHERE EXISTS (SELECT FROM s);
CREATE TABLE bare () /*randomly*/;
INSERT INTO bare SELECT FROM kind;
SELECT * FROM bare FULL JOIN bare other ON true;

-- Temporary tables are on the coordinator
-- A value does not equal itself if it is NULL
SELECT count(*) FROM kind k LEFT JOIN (SELECT i.kind, md5(m.town) h FROM item i JOIN maker m ON m.id = i.maker) s ON s.kind = k.id WHERE h = h;

CREATE TEMPORARY TABLE wanted (id int, why text) /*by id*/;
INSERT INTO wanted VALUES (1, 'a'), (3, 'b'), (40, 'c'), (NULL, 'd');
SELECT w.why, i.name FROM wanted w LEFT JOIN item i USING (id) ORDER BY 1, 2;
SELECT w.why, count(*) FROM sale s FULL JOIN wanted w ON w.id = s.item GROUP BY 1 ORDER BY 1;
SELECT w.why, k.label FROM wanted w JOIN kind k USING (id) ORDER BY 1, 2;
SELECT count(*) FROM sale WHERE item NOT IN (SELECT id FROM wanted WHERE id > 0);
SELECT why, (SELECT count(*) FROM sale WHERE item = w.id) FROM wanted w ORDER BY 1;
SELECT id FROM wanted UNION SELECT id FROM item UNION SELECT id FROM kind ORDER BY 1;
