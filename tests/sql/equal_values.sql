-- Values that are equal can still be told apart, so one must never stand in for another.
CREATE TABLE a (id int, m numeric, f float8, c bpchar, span interval) /*by m*/;
CREATE TABLE b (id int, m numeric(6,3), f real, c char(4), span interval) /*by f*/;
INSERT INTO a VALUES (1, 1.0, 0, 'x', '1 day'), (2, 1.00, '-0', 'x ', '24 hours'), (3, 1, 0, 'x  ', '1 day'), (4, 2.5, 'NaN', 'y', '1 month');
INSERT INTO b VALUES (1, 1, '-0', 'x', '24 hours'), (2, 2.5, 'NaN', 'y', '30 days');

SELECT id, m, f, c FROM a WHERE m = 1.0000 AND f = '-0' AND c = 'x     ' ORDER BY id;
SELECT a.id, a.m, b.m, m FROM a JOIN b USING (m) WHERE b.m = 1 ORDER BY 1;
SELECT a.id, a.f, b.f, f FROM b JOIN a USING (f) WHERE a.f = 0 ORDER BY 1;
SELECT a.id, a.c, b.c, c FROM a FULL JOIN b USING (c) ORDER BY 1;
SELECT a.id, a.span, b.span FROM a JOIN b USING (span) ORDER BY 1;
SELECT x.id, y.id FROM a x JOIN a y ON x.m = y.m WHERE x.m::text = '1.0' AND scale(y.m) = 2;
SELECT x.id, y.id FROM a x JOIN a y ON x.c = y.c WHERE x.c LIKE 'x ' ORDER BY 2;
SELECT x.id, y.id FROM a x JOIN a y ON x.f = y.f WHERE y.f::text = '-0' ORDER BY 1;
SELECT x.id, y.id FROM a x JOIN a y ON x.m = y.m AND x.m::text = y.m::text ORDER BY 1;
SELECT m::text, count(*) FROM a GROUP BY m::text ORDER BY 1;
SELECT f::text, count(*) FROM b GROUP BY 1 ORDER BY 1;
SELECT scale(m), count(*) FROM a GROUP BY m, scale(m) ORDER BY 1, 2;
SELECT count(DISTINCT m), sum(m), max(scale(m)) FROM a;
SELECT count(DISTINCT c), sum(octet_length(c)) FROM a;
SELECT sum(m), max(scale(m)), count(*) FILTER (WHERE m::text = '1') FROM a GROUP BY m ORDER BY 1;
SELECT id, (SELECT sum(y.m) FROM a y WHERE y.m = x.m), (SELECT max(b.m) + x.m FROM b WHERE b.m = x.m) FROM a x ORDER BY 1;
SELECT id, m FROM a WHERE m IN (SELECT m FROM b) AND f IN (SELECT f FROM b) ORDER BY m, f, c, id;
SELECT id, m + 1.0, m + 1.00, f * 0, f * '-0', nullif(m, 2.50), greatest(m, 1.000) FROM a ORDER BY id;
SELECT m FROM a WHERE id = 2 UNION ALL SELECT m FROM b WHERE id = 2 UNION ALL SELECT 7 ORDER BY 1;
