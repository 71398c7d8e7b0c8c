\echo Use "CREATE EXTENSION damson" to load this file. \quit

GRANT USAGE ON SCHEMA damson TO PUBLIC;

CREATE FUNCTION damson._table_handler(internal) RETURNS table_am_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'damson_table_handler';
CREATE ACCESS METHOD damson TYPE TABLE HANDLER damson._table_handler;

-- The stripe directory. extension/table/directory.c knows this layout.
CREATE TABLE damson._stripes (
    filenode oid NOT NULL,
    tablespace oid NOT NULL,
    first_row bigint NOT NULL,
    stripe_id bigint NOT NULL,
    row_count bigint NOT NULL,
    byte_count bigint NOT NULL,
    version integer NOT NULL
) USING heap;
CREATE INDEX _stripes_key ON damson._stripes (filenode, tablespace, first_row);

-- What has happened to rows in stripes. extension/table/marks.c knows this layout.
CREATE TABLE damson._marks (
    filenode oid NOT NULL,
    tablespace oid NOT NULL,
    key bigint NOT NULL,
    version smallint NOT NULL,
    kind smallint NOT NULL,
    mode smallint NOT NULL,
    successor tid NOT NULL,
    rows bytea NOT NULL
) USING heap WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX _marks_key ON damson._marks (filenode, tablespace, key);

CREATE FUNCTION damson._guard() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'damson_guard_side_table';
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON damson._stripes
    EXECUTE FUNCTION damson._guard();
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON damson._marks
    EXECUTE FUNCTION damson._guard();

CREATE FUNCTION damson._segments(OUT segment_id integer, OUT host text, OUT port integer)
    RETURNS SETOF record LANGUAGE c STABLE ROWS 8 AS 'MODULE_PATHNAME', 'damson_segments';
CREATE VIEW damson.segments AS SELECT * FROM damson._segments();
GRANT SELECT ON damson.segments TO PUBLIC;

-- The planner replaces each call of the first by the second, applied to the row's ctid.
CREATE FUNCTION damson.segment_id() RETURNS integer
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'damson_segment_id';
CREATE FUNCTION damson._segment_of(tid) RETURNS integer
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'damson_segment_of';

CREATE FUNCTION damson._placement(relid oid, OUT distribution text, OUT distributed_by text[],
                                  OUT order_by text[])
    RETURNS SETOF record LANGUAGE c STABLE STRICT ROWS 1
    AS 'MODULE_PATHNAME', 'damson_placement_of';
CREATE VIEW damson.tables AS
    SELECT n.nspname AS table_schema, c.relname AS table_name, p.*
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, damson._placement(c.oid) p
    WHERE c.relam = (SELECT oid FROM pg_am WHERE amname = 'damson')
        AND (pg_has_role(c.relowner, 'USAGE')
             OR has_table_privilege(c.oid, 'DELETE, TRUNCATE, TRIGGER')
             OR has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE, REFERENCES'));

-- It checks the caller's privileges itself.
CREATE FUNCTION damson._shards(relid oid, OUT segment_id integer, OUT row_count bigint,
                               OUT hot_rows bigint, OUT dead_rows bigint, OUT stripes bigint,
                               OUT bytes bigint)
    RETURNS SETOF record LANGUAGE c STABLE STRICT COST 10000 ROWS 3
    AS 'MODULE_PATHNAME', 'damson_shards_of';
CREATE VIEW damson.shards AS
    SELECT n.nspname AS table_schema, c.relname AS table_name, s.*
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, damson._shards(c.oid) s
    WHERE c.relam = (SELECT oid FROM pg_am WHERE amname = 'damson');
GRANT SELECT ON damson.tables, damson.shards TO PUBLIC;

CREATE FUNCTION damson._dispatch(envelope bytea, payload bytea) RETURNS bytea
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_dispatch';
REVOKE ALL ON FUNCTION damson._dispatch FROM PUBLIC;

-- The prepared transactions that are to commit.
CREATE TABLE damson._decisions (name name NOT NULL) USING heap;
