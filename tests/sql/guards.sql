-- A condition guards another wherever PostgreSQL tests it first.
CREATE TABLE t (id int, x int, w text, j jsonb, i interval) /*by id*/;
CREATE TABLE u (id int) /*by id*/;
INSERT INTO t SELECT i, i % 4, CASE i % 4 WHEN 0 THEN 'none' ELSE i::text END,
    CASE i % 4 WHEN 0 THEN '"none"' ELSE to_jsonb(i) END, i % 4 * interval '1 day' FROM generate_series(1, 12) i;
INSERT INTO u SELECT generate_series(1, 6);
CREATE VIEW divided AS SELECT *, 12 / x AS q FROM t;
CREATE VIEW large AS SELECT * FROM t WHERE 12 / x > 5;

-- The cheaper one, wherever it was written
SELECT count(*) FROM large WHERE x <> 0;
SELECT count(*) FROM large WHERE x <> 0 AND x + 0 <> 0;
SELECT count(*) FROM t JOIN u ON t.id = u.id AND 12 / x > 5 WHERE x <> 0;
SELECT count(*) FROM (SELECT * FROM t WHERE j::int + 1 + 1 > 5) s WHERE jsonb_typeof(j) <> 'string';
SELECT count(*) FROM large WHERE x + 0 + 0 <> 0;
SELECT count(*) FROM (SELECT x FROM large UNION ALL SELECT id FROM u) s WHERE x <> 0;
SELECT count(*) FROM (SELECT x FROM large ORDER BY id) s WHERE x <> 0;
SELECT sum(n) FROM (SELECT x, count(*) AS n FROM large GROUP BY x) s WHERE x <> 0;
SELECT count(*) FROM (SELECT w::int AS n FROM t WHERE upper(w) ~ '^[0-9]+$' UNION ALL SELECT id FROM u) s WHERE n > 5;

-- A view's column costs what its expression does
SELECT count(*) FROM divided WHERE q > 5 AND x <> 0;
SELECT count(*) FROM (SELECT w::int AS n FROM t WHERE upper(w) ~ '^[0-9]+$') s WHERE n > 5;
SELECT count(*) FROM (SELECT w::int AS n FROM t WHERE upper(w) ~ '^[0-9]+$' ORDER BY id) s WHERE n > 5;

-- An equality comes after others that cost the same
SELECT count(*) FROM t WHERE 12 / x = 6 AND abs(x) > 0;
SELECT count(*) FROM t WHERE w::int = 5 AND upper(lower(w)) ~ '^[0-9]+$';

-- An uncorrelated subquery's value costs nothing
SELECT count(*) FROM t WHERE x > (SELECT min(x) FROM t) AND 12 / x > 5;
SELECT count(*) FROM t JOIN u USING (id) WHERE w::int > 0 AND x = (SELECT min(id) FROM u);
SELECT count(*) FROM t WHERE (SELECT count(*) > 99 FROM u) AND 12 / x > 5;

-- HAVING without aggregates comes before them
SELECT x, sum(12 / x) FROM t GROUP BY x HAVING count(*) > 0 AND x % 4 + 0 > 0 ORDER BY 1;

-- A view's value keeps its guard within what has no kernel
SELECT max(to_hex(CASE WHEN x > 0 THEN q END)), max(to_hex(coalesce(id, q))) FROM divided;
SELECT max(CASE i WHEN interval '1 day' THEN q END) FROM divided;
SELECT array_agg(q ORDER BY q) FILTER (WHERE x > 0) FROM divided;
SELECT id, array_agg(q) FILTER (WHERE x > 0) OVER (ORDER BY id ROWS 1 PRECEDING) FROM divided ORDER BY id;
SELECT array_agg(q) FILTER (WHERE x >= 0) FROM divided;

-- Ordering conditions asks for no statistics
SELECT count(*) FROM (SELECT 1 = ANY (a) AS has_one, a FROM (SELECT array_agg(x) AS a FROM t GROUP BY id) g) s WHERE 2 = ANY (a) OR has_one;
