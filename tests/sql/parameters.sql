CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE t (id bigint, n numeric(6,2), c char(4), w text, m mood) /*by id*/;
CREATE TABLE by_two (n numeric(6,2), c char(4), id int) /*by n, c*/;
INSERT INTO t SELECT i, i * 0.5, 'c' || i % 3, 'word ' || i, (ARRAY['sad', 'glad'])[i % 2 + 1]::mood FROM generate_series(1, 40) i;
INSERT INTO by_two SELECT n, c, id FROM t;
ANALYZE t;
SET plan_cache_mode = force_generic_plan;

PREPARE lookup(int) AS SELECT w FROM t WHERE id = $1;
EXECUTE lookup(1);
EXECUTE lookup(2);
EXECUTE lookup(3);
EXECUTE lookup(NULL);
PREPARE lookup_two(numeric, bpchar) AS SELECT id FROM by_two WHERE n = $1 AND c = $2;
EXECUTE lookup_two(1.5000, 'c0  ');
EXECUTE lookup_two(2, 'c1');
EXECUTE lookup_two(2.001, 'c1');
EXECUTE lookup_two('NaN', NULL);
PREPARE ranged(numeric, float8) AS SELECT count(*), sum(n * $1), max(n + $2) FROM t WHERE n < $1;
EXECUTE ranged(2.005, 0.5);
EXECUTE ranged(1e40, 'NaN');
EXECUTE ranged('-Infinity', 0);
PREPARE page(int, bigint) AS SELECT id FROM t ORDER BY id DESC LIMIT $1 OFFSET $2 * 2;
EXECUTE page(2, 1);
EXECUTE page(NULL, 19);
EXECUTE page(0, NULL);
EXECUTE page(-1, 0);
PREPARE mixed(int[], text, mood) AS SELECT id, $3, $2 || w FROM t WHERE id = ANY ($1) AND w LIKE $2 AND m = $3 ORDER BY id;
EXECUTE mixed('{1,2,11,NULL}', 'word 1%', 'glad');
EXECUTE mixed('{}', NULL, NULL);
PREPARE joined(int) AS SELECT a.id, b.c FROM t a LEFT JOIN by_two b ON b.id = a.id AND $1 > 1 WHERE a.id = $1;
EXECUTE joined(1);
EXECUTE joined(2);

-- A parameter's errors stay behind their guards
PREPARE gated(int) AS SELECT count(*) FROM t WHERE id > 100 / $1 AND $1 <> 0;
EXECUTE gated(5);
EXECUTE gated(0);
PREPARE optional(text) AS SELECT count(*) FROM t WHERE $1 = '' OR id = $1::int;
EXECUTE optional('');
EXECUTE optional('4');
EXECUTE optional('x');
PREPARE chosen(int) AS SELECT sum(CASE WHEN $1 <> 0 THEN id + 100 / $1 END) FROM t;
EXECUTE chosen(0);

-- A cached plan sees new rows and new definitions
CREATE FUNCTION bonus(n bigint) RETURNS bigint IMMUTABLE LANGUAGE sql AS 'SELECT n + 1';
PREPARE total AS SELECT sum(bonus(id)) FROM t;
EXECUTE total;
INSERT INTO t (id) VALUES (1000);
EXECUTE total;
CREATE OR REPLACE FUNCTION bonus(n bigint) RETURNS bigint IMMUTABLE LANGUAGE sql AS 'SELECT n + 2';
EXECUTE total;
ALTER TABLE t RENAME COLUMN c TO renamed;
EXECUTE lookup(5);

CREATE FUNCTION walk(most int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    item record;
    found_words text := '';
    total numeric;
BEGIN
    FOR item IN SELECT id, n FROM t WHERE id <= most ORDER BY id LOOP
        SELECT sum(n) + item.n INTO total FROM by_two WHERE id < item.id;
        found_words := concat(found_words, total, ' ', (SELECT w FROM t WHERE id = item.id), ';');
    END LOOP;
    EXECUTE 'SELECT count(*) FROM t WHERE id > $1' INTO total USING most;
    RETURN found_words || total;
END $$;
SELECT walk(3);
RESET plan_cache_mode;
SELECT walk(8);
CREATE FUNCTION word_of(wanted bigint) RETURNS text STABLE LANGUAGE sql AS 'SELECT w FROM t WHERE id = wanted';
CREATE FUNCTION below(most int) RETURNS SETOF t STABLE LANGUAGE sql AS 'SELECT * FROM t WHERE id < most';
SELECT word_of(i) FROM generate_series(1, 3) i;
SELECT w FROM below(2);
EXECUTE gated(5);
