-- What a stored cluster holds. Each table has a view, expected.NAME, of the rows that it must have.
CREATE SCHEMA expected;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (a int, b text);

-- Every kind of column, and between them every encoding of a block.
CREATE VIEW expected.wide AS
SELECT i::bigint AS id, i % 3 = 0 AS flag, (i % 7)::smallint AS small, i / 500 * 1000 AS runs,
       NULL::int AS absent, nullif(i % 5, 0) AS holes, (i % 64 / 8.0)::real AS single,
       (i % 50 / 3.0)::float8 AS double, (i % 999 / 4.0)::numeric(12, 2) AS decimal,
       CASE WHEN i % 900 = 0 THEN 'NaN' ELSE round(10::numeric ^ (i % 45), i % 3) END AS number,
       'city ' || i % 20 AS dictionary, 'https://example.org/shop/item/' || i AS symbols,
       ('é' || i % 4)::char(4) AS padded, int2send((i % 30000)::smallint) AS bytes,
       date '2020-01-01' + i % 400 AS day, time '10:00' + i % 60 * interval '1 s' AS clock,
       timestamp '2020-01-01' + i * interval '1 min' AS moment,
       timestamptz '2020-01-01 UTC' + i * interval '1 min' AS instant,
       i % 9 * interval '1 mon 1 day' AS span, md5((i % 10)::text)::uuid AS uuid,
       jsonb_build_object('k', i % 10) AS document, ARRAY[i % 3, NULL] AS list,
       (ARRAY['sad', 'glad'])[i % 2 + 1]::mood AS mood, (i % 4, 'x')::pair AS pair
FROM generate_series(1, 6000) i;
CREATE TABLE wide USING damson WITH (distributed_by = 'symbols', order_by = 'id')
    AS TABLE expected.wide;
CREATE INDEX ON wide (id);

-- Single and bulk marks, and hot rows.
CREATE TABLE changed (id int PRIMARY KEY, v int) USING damson;
INSERT INTO changed SELECT i, 0 FROM generate_series(1, 6000) i;
CREATE TABLE copied (id int PRIMARY KEY, v int) USING damson WITH (distribution = 'replicated');
CREATE TABLE rewritten (id int PRIMARY KEY, v int) USING damson;
CREATE TABLE indexed (id int, v int) USING damson WITH (distribution = 'random');
INSERT INTO copied TABLE changed;
INSERT INTO rewritten TABLE changed;
INSERT INTO indexed TABLE changed;
CREATE PROCEDURE change(regclass) LANGUAGE plpgsql AS $$ BEGIN
    EXECUTE format('DELETE FROM %s WHERE id <= 100 OR id = 4000', $1);
    EXECUTE format('UPDATE %s SET v = 1 WHERE id %% 1000 = 1', $1);
    EXECUTE format('INSERT INTO %s VALUES (6001, 1)', $1);
END $$;
CALL change('changed');
CALL change('copied');
CALL change('indexed');
CREATE VIEW expected.changed AS
    SELECT id, (id % 1000 = 1)::int AS v FROM generate_series(101, 6001) id WHERE id <> 4000;
CREATE VIEW expected.copied AS TABLE expected.changed;
CREATE VIEW expected.rewritten AS TABLE expected.changed;
CREATE VIEW expected.indexed AS TABLE expected.changed;

-- store.py fills these at the last moment.
CREATE VIEW expected.replayed AS SELECT generate_series(1, 6000) AS id;
CREATE TABLE replayed (id int) USING damson;
CREATE VIEW expected.decided AS SELECT generate_series(1, 10) AS id;
CREATE TABLE decided (id int) USING damson;
