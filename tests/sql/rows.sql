-- Rows as values: whole rows, anonymous records, and comparisons of rows.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE spot AS (x int, mood mood);
CREATE TABLE a (id int PRIMARY KEY, gone int, n int, c char(3), mood mood, spot spot) /*by id*/;
ALTER TABLE a DROP COLUMN gone;
CREATE TABLE b (id int, word text) /*by word*/;
CREATE TABLE h (id int, word text);
CREATE VIEW v AS SELECT id, n + 1 AS next FROM a;
INSERT INTO a VALUES (1, 1, 'x', 'sad', '(1,sad)'), (2, 1, NULL, 'glad', NULL), (3, NULL, 'y', NULL, '(,)'), (4, 2, 'y', 'sad', '(2,glad)');
INSERT INTO b VALUES (1, 'one'), (1, 'one'), (3, NULL), (NULL, NULL), (9, 'nine');
INSERT INTO h SELECT * FROM b;

SELECT a, b, b IS NULL, b::text IS NULL FROM a FULL JOIN b USING (id) ORDER BY a, b, 4;
SELECT b, count(*), count(b) FROM a LEFT JOIN b USING (id) GROUP BY b ORDER BY b;
SELECT a, count(h) FROM a LEFT JOIN h USING (id) GROUP BY a.id ORDER BY a.id;
SELECT to_jsonb(v), row_to_json(s) FROM v LEFT JOIN (SELECT id, 1 FROM b) s (key, one) ON key = id ORDER BY id;
SELECT json_agg(s ORDER BY id) FROM (SELECT id, mood FROM a) s;
SELECT j FROM (a JOIN b USING (id)) j ORDER BY id;
SELECT count(DISTINCT b), count(DISTINCT h) FROM b, h;
SELECT id, (SELECT count(*) FROM b WHERE b::text < a::text) FROM a ORDER BY id;
SELECT count(*) FROM b x JOIN b y ON x = y;
SELECT r FROM (SELECT ROW(n, mood) AS r, id FROM a ORDER BY id LIMIT 3) s ORDER BY id;
SELECT array_agg(ROW(id, c) ORDER BY id) FROM a;

SELECT x.id, y.id, (x.n, x.c) < (y.n, y.c), (x.mood, x.n, x.id) >= (y.mood, y.n, 2.5) FROM a x, a y ORDER BY 1, 2;
SELECT id FROM a WHERE (n, id) > (1, 1) ORDER BY id;
SELECT id FROM a WHERE (id, c::text) <= ANY (SELECT id, word FROM b) ORDER BY id;
SELECT count(*) FROM a GROUP BY ((n, id) > (1, 1))::text ORDER BY 1;
SELECT count(*) FROM a GROUP BY age(current_date, date '2000-01-01' + id) > '1 year', concat(c, current_user) ORDER BY 1;
SELECT count(*) FROM a GROUP BY xmlelement(name item, n)::text ORDER BY 1;
UPDATE a SET spot.x = id * 10 WHERE id > 1;
SELECT id, spot FROM a ORDER BY id;

-- Lists that are long enough for PostgreSQL to hash.
SELECT count(*) FROM a JOIN b USING (id)
WHERE a.id::text::xid IN ('1', '2', '3', '4', '5', '6', '7', '8', '9', '10');
SELECT count(*) FROM a x, a y
WHERE x.spot IN ('(1,sad)'::spot, '(2,sad)', '(3,sad)', '(4,sad)', '(5,sad)', '(6,sad)', '(7,sad)', '(8,sad)', '(40,glad)');
