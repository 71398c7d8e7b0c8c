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

-- A segment's commit map. extension/txn/README.md explains it.
CREATE FUNCTION damson._greet(view bytea) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_greet';
CREATE FUNCTION damson._catch_up(view bytea) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_catch_up';
CREATE FUNCTION damson._enlist(view bytea, enlistment bytea) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_enlist';
REVOKE ALL ON FUNCTION damson._greet, damson._catch_up, damson._enlist FROM PUBLIC;

CREATE FUNCTION damson._posts(OUT pid integer, OUT transaction_id xid8, OUT state text)
    RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'damson_posts';
CREATE FUNCTION damson._segment_processes(
    OUT segment_id integer, OUT pid integer, OUT local_pid integer, OUT state text,
    OUT wait_event_type text, OUT wait_event text, OUT local_xid xid, OUT blocked_by integer[])
    RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'damson_segment_processes';
CREATE FUNCTION damson._segment_prepared(
    OUT segment_id integer, OUT transaction_id xid8, OUT datname name, OUT local_xid xid)
    RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'damson_segment_prepared';

CREATE VIEW damson.activity AS
SELECT pid, node.segment_id, node.local_pid, datname, usename, node.state, node.wait_event_type,
       node.wait_event, node.blocked_by, query_start, query
FROM pg_stat_activity JOIN (
    SELECT pid, NULL AS segment_id, pid AS local_pid, state, wait_event_type, wait_event,
           CASE WHEN wait_event_type = 'Lock' THEN pg_blocking_pids(pid) ELSE '{}' END AS blocked_by
    FROM pg_stat_activity WHERE backend_type = 'client backend' AND state <> 'idle'
    UNION ALL
    SELECT pid, segment_id, local_pid, state, wait_event_type, wait_event,
           array_remove(blocked_by, NULL)
    FROM damson._segment_processes()) node USING (pid);

CREATE VIEW damson.transactions AS
WITH session AS (
    SELECT pid, transaction_id, post.state, datname, backend_xid
    FROM damson._posts() post JOIN pg_stat_activity USING (pid))
SELECT transaction_id, pid, NULL::integer AS segment_id, datname, state, backend_xid AS local_xid
FROM session
UNION ALL
SELECT transaction_id, pid, segment_id, datname,
       CASE WHEN local_xid IS NULL THEN 'reading' ELSE 'writing' END, local_xid
FROM damson._segment_processes() JOIN session USING (pid)
UNION ALL
SELECT transaction_id, pid, segment_id, part.datname,
       CASE WHEN pid IS NULL THEN 'in doubt' ELSE 'prepared' END, local_xid
FROM damson._segment_prepared() part LEFT JOIN session USING (transaction_id);

REVOKE ALL ON FUNCTION damson._posts, damson._segment_processes, damson._segment_prepared
    FROM PUBLIC;
GRANT EXECUTE ON FUNCTION damson._posts, damson._segment_processes, damson._segment_prepared
    TO pg_read_all_stats;
GRANT SELECT ON damson.activity, damson.transactions TO pg_read_all_stats;
