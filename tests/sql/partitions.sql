-- Partitioned tables: every kind of bound, several levels, mixed storage, and changes to the tree.
CREATE TABLE sale (id int NOT NULL, day date NOT NULL, region text, amount numeric(9, 2))
    PARTITION BY RANGE (day) /*by id*/;
CREATE TABLE sale_jan PARTITION OF sale FOR VALUES FROM ('2025-01-01') TO ('2025-02-01');
CREATE TABLE sale_feb PARTITION OF sale FOR VALUES FROM ('2025-02-01') TO ('2025-03-01')
    PARTITION BY LIST (region);
CREATE TABLE sale_feb_north PARTITION OF sale_feb FOR VALUES IN ('north', NULL);
CREATE TABLE sale_feb_other PARTITION OF sale_feb DEFAULT PARTITION BY HASH (id);
CREATE TABLE sale_feb_0 PARTITION OF sale_feb_other FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE sale_feb_1 PARTITION OF sale_feb_other FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE sale_rest PARTITION OF sale DEFAULT;
CREATE TABLE buyer (id int, name text) /*by id*/;
SELECT count(*), min(day) FROM sale;
INSERT INTO sale
SELECT g, date '2024-12-25' + g % 66, (ARRAY['north', 'south', 'east', NULL])[1 + g % 7 % 4], g % 97 / 4.0
FROM generate_series(1, 9000) g;
INSERT INTO buyer SELECT g * 50, 'buyer ' || g % 3 FROM generate_series(1, 200) g;
COPY sale FROM STDIN;
9001	2025-02-03	west	1.50
9002	2026-01-01	\N	2
\.

SELECT tableoid::regclass::text, count(*), sum(amount) FROM sale GROUP BY 1 ORDER BY 1;
SELECT id, tableoid::regclass FROM sale WHERE id < 70 AND id % 13 = 0 ORDER BY id;
SELECT count(*) FROM sale WHERE tableoid = 'sale_feb_1'::regclass;
SELECT tableoid::regclass::text, count(*) FROM buyer GROUP BY 1;
SELECT s.tableoid::regclass::text, count(*) FROM buyer b LEFT JOIN sale s USING (id) GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM ONLY sale;
SELECT count(*), sum(amount) FROM sale WHERE day BETWEEN '2025-01-30' AND '2025-02-02';
SELECT count(*) FROM sale WHERE day = '2025-02-10' AND region IS NULL;
SELECT id, day FROM sale WHERE id = 42 AND region <> 'west' AND day >= '2025-02-01';
SELECT count(*), max(region) FROM sale_feb WHERE day < '2025-01-01';
SELECT count(*) FROM sale WHERE day = '2025-01-05' AND day = '2025-02-05';
SELECT count(*) FROM sale WHERE day < '2025-01-01' OR region = 'west';
SELECT name, count(*), count(s.id) FROM buyer b LEFT JOIN sale s ON s.id = b.id AND s.day < '2025-02-01'
GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM buyer b LEFT JOIN sale s USING (id) WHERE s.day IS NULL;
SELECT count(*), count(b.id) FROM sale s LEFT JOIN buyer b ON s.id = b.id AND s.day < '2025-02-01';
SELECT count(*) FROM sale a JOIN sale b USING (id) WHERE a.day >= '2025-02-01' AND b.region = 'east';
SELECT id, (SELECT count(*) FROM sale s WHERE s.id < b.id AND s.day < '2025-01-10') FROM buyer b
ORDER BY id LIMIT 3;

SELECT s::text FROM sale s WHERE id = 9001;
WITH feb AS MATERIALIZED (SELECT * FROM sale WHERE day >= '2025-02-01')
SELECT count(*) FROM feb a JOIN feb b USING (id) WHERE a.region = 'east';
SELECT id, count(*) FROM (SELECT id FROM sale UNION ALL SELECT id FROM buyer) u
GROUP BY id ORDER BY 2 DESC, 1 LIMIT 3;
SELECT count(*) FROM sale TABLESAMPLE SYSTEM (100) WHERE day < '2025-01-01';
UPDATE buyer SET name = tableoid::regclass::text WHERE id = 50 AND tableoid = 'buyer'::regclass;
UPDATE buyer SET id = id WHERE id = 50 AND tableoid = 'buyer'::regclass RETURNING name;

-- The engine finds the rows that these change.
UPDATE sale s SET amount = amount + 1, day = day + 9 FROM buyer b WHERE b.id = s.id AND s.day < '2025-02-15';
DELETE FROM sale WHERE id IN (SELECT id + 1 FROM buyer) AND region = 'south';
MERGE INTO sale s USING buyer b ON s.id = b.id + 3 WHEN MATCHED THEN UPDATE SET region = 'north'
WHEN NOT MATCHED THEN INSERT VALUES (b.id + 3, '2025-01-14', 'new', 0);

-- A cached plan follows the tree.
SET plan_cache_mode = force_generic_plan;
PREPARE since(date) AS SELECT count(*), sum(amount) FROM sale WHERE day >= $1;
EXECUTE since('2025-02-20');
CREATE TABLE sale_mar (gone int, amount numeric(9, 2), region text, day date NOT NULL, id int NOT NULL) /*by region*/;
ALTER TABLE sale_mar DROP gone;
INSERT INTO sale_mar SELECT 1, 'r' || g % 5, date '2025-03-01' + g % 32, g FROM generate_series(1, 3000) g;
ALTER TABLE sale ATTACH PARTITION sale_mar FOR VALUES FROM ('2025-03-01') TO ('2025-04-01');
ALTER TABLE sale ATTACH PARTITION sale_mar FOR VALUES FROM ('2025-03-01') TO ('2025-04-02');
EXECUTE since('2025-02-20');
ALTER TABLE sale_feb_other DETACH PARTITION sale_feb_0 CONCURRENTLY;
EXECUTE since('2025-02-20');
ALTER TABLE sale_feb_other ATTACH PARTITION sale_feb_0 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
EXECUTE since('2025-02-20');
CREATE TABLE sale_may PARTITION OF sale FOR VALUES FROM ('2025-05-01') TO ('2025-06-01') USING heap;
CREATE TABLE sale_jun PARTITION OF sale FOR VALUES FROM ('2025-06-01') TO ('2025-07-01') /*replicated*/;
INSERT INTO sale SELECT id, day + 120, region, amount FROM sale WHERE day BETWEEN '2025-01-20' AND '2025-02-10';
EXECUTE since('2025-02-20');
RESET plan_cache_mode;
SELECT s.tableoid::regclass::text, count(*), count(name) FROM sale s LEFT JOIN buyer USING (id)
GROUP BY 1 ORDER BY 1;
SELECT count(DISTINCT id) FROM sale WHERE day >= '2025-05-01';

-- Writes, with rows that change partition.
UPDATE sale SET day = day + 40, region = 'north' WHERE id % 100 = 0;
DELETE FROM sale WHERE amount > 23.5;
INSERT INTO sale_jan SELECT * FROM sale WHERE day = '2025-02-01' AND id = 38;
INSERT INTO sale_feb SELECT * FROM sale WHERE day = '2025-01-01' AND id = 7;
INSERT INTO buyer SELECT id, region FROM sale WHERE day = '2025-02-02';
SET damson.fallback = allow;
DELETE FROM buyer b USING sale s WHERE s.id = b.id AND s.day > '2025-06-05';
MERGE INTO sale s USING (SELECT DISTINCT id FROM buyer) b ON s.id = b.id
WHEN MATCHED AND s.amount < 3 THEN DELETE
WHEN MATCHED THEN UPDATE SET day = day - 30
WHEN NOT MATCHED THEN INSERT VALUES (b.id, '2025-02-14', 'new', 0);
SELECT tableoid::regclass, count(*) FROM sale WHERE day < '2025-02-01' AND day > '2025-01-01' GROUP BY 1;
SET damson.fallback = error;
VACUUM ANALYZE sale;
SELECT tableoid::regclass::text, count(*), sum(amount), sum(id) FROM sale GROUP BY 1 ORDER BY 1;

-- Privileges and policies are the parent's.
DO $$ BEGIN CREATE ROLE partition_reader; EXCEPTION WHEN duplicate_object THEN NULL; END $$;
GRANT SELECT (id, region) ON sale TO partition_reader;
ALTER TABLE sale ENABLE ROW LEVEL SECURITY;
ALTER TABLE sale_may ENABLE ROW LEVEL SECURITY;
CREATE POLICY only_north ON sale USING (region = 'north');
SET ROLE partition_reader;
SELECT region, count(id) FROM sale GROUP BY 1;
SELECT sum(amount) FROM sale;
SELECT count(*) FROM sale_jan;
RESET ROLE;

TRUNCATE sale_feb;
SELECT count(*) FROM sale;
TRUNCATE sale;
SELECT count(*) FROM sale;

-- Keys on the parent, and bounds on an expression and an enum.
CREATE TYPE size AS ENUM ('small', 'large');
CREATE TABLE part (id int, size size, name text, PRIMARY KEY (id, size)) PARTITION BY LIST (size) /*by id*/;
CREATE TABLE part_small PARTITION OF part FOR VALUES IN ('small');
CREATE TABLE part_large PARTITION OF part FOR VALUES IN ('large') PARTITION BY RANGE (id);
CREATE TABLE part_low PARTITION OF part_large FOR VALUES FROM (MINVALUE) TO (3000);
CREATE INDEX ON part (name);
INSERT INTO part SELECT g / 2, (enum_range(NULL::size))[1 + g % 2], 'p' || g FROM generate_series(0, 5999) g;
INSERT INTO part VALUES (3000, 'large');
INSERT INTO part VALUES (7, 'large');
INSERT INTO part VALUES (7, 'large', 'again') ON CONFLICT (id, size) DO UPDATE SET name = excluded.name;
INSERT INTO part SELECT id + 1, size, name FROM part WHERE id = 2999 AND size = 'large';
INSERT INTO part SELECT * FROM part WHERE name LIKE 'p100';
SELECT * FROM part WHERE id = 7 AND size = 'large';
SELECT count(*), max(name) FROM part WHERE size = 'small';
CREATE TEMP TABLE word (word text, n int) PARTITION BY LIST (length(word)) /*by n*/;
CREATE TEMP TABLE short_word PARTITION OF word FOR VALUES IN (2, 3);
CREATE TEMP TABLE long_word PARTITION OF word DEFAULT;
INSERT INTO word SELECT name, id FROM part;
CREATE TEMP TABLE copied (LIKE word INCLUDING ALL) /*by n*/;
INSERT INTO copied SELECT * FROM word WHERE length(word) = 3;
SELECT count(*) FROM copied JOIN part ON n = id;
