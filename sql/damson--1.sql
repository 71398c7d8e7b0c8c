\echo Use "CREATE EXTENSION damson" to load this file. \quit

-- The schema's owner could put other objects in the place of the extension's.
DO $$ BEGIN
    IF (SELECT NOT rolsuper FROM pg_namespace JOIN pg_roles ON pg_roles.oid = nspowner
        WHERE nspname = 'damson') THEN
        RAISE insufficient_privilege USING MESSAGE = 'schema "damson" must belong to a superuser',
            HINT = 'Rename or drop that schema.';
    END IF;
END $$;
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

-- These three serve online rewrites. extension/rewrite/README.md explains them.
-- The rows that writers have changed. extension/table/capture.c knows this layout.
CREATE TABLE damson._changes (
    filenode oid NOT NULL,
    tablespace oid NOT NULL,
    key bigint NOT NULL,
    first_row bigint NOT NULL,
    row_count integer NOT NULL,
    version integer NOT NULL,
    rows bytea NOT NULL
) USING heap;
CREATE INDEX _changes_key ON damson._changes (filenode, tablespace, key);

-- Where a shadow copy has the table's rows. extension/rewrite/origins.c knows this layout.
CREATE TABLE damson._origins (
    filenode oid NOT NULL,
    tablespace oid NOT NULL,
    key bigint NOT NULL,
    first_copy bigint NOT NULL,
    version integer NOT NULL,
    rows bytea NOT NULL
) USING heap;
ALTER TABLE damson._origins ALTER rows SET STORAGE PLAIN;
CREATE INDEX _origins_key ON damson._origins (filenode, tablespace, key);

CREATE TABLE damson._shadows (job bigint NOT NULL, relid oid NOT NULL, plan bytea NOT NULL)
    USING heap;

CREATE FUNCTION damson._guard() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'damson_guard_side_table';
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON damson._stripes
    EXECUTE FUNCTION damson._guard();
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON damson._marks
    EXECUTE FUNCTION damson._guard();
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON damson._changes
    EXECUTE FUNCTION damson._guard();
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON damson._origins
    EXECUTE FUNCTION damson._guard();
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON damson._shadows
    EXECUTE FUNCTION damson._guard();

CREATE FUNCTION damson._segments(OUT segment_id integer, OUT host text, OUT port integer)
    RETURNS SETOF record LANGUAGE c STABLE ROWS 8 AS 'MODULE_PATHNAME', 'damson_segments';
CREATE VIEW damson.segments AS SELECT * FROM damson._segments();
GRANT SELECT ON damson.segments TO PUBLIC;
CREATE FUNCTION damson._probe_segments(OUT segment_id integer, OUT host text, OUT port integer,
                                       OUT fault text)
    RETURNS SETOF record LANGUAGE c ROWS 8 AS 'MODULE_PATHNAME', 'damson_probe_segments';
REVOKE ALL ON FUNCTION damson._probe_segments FROM PUBLIC;

-- The planner replaces each call of the first by the second, applied to the row's ctid.
CREATE FUNCTION damson.segment_id() RETURNS integer
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'damson_segment_id';
CREATE FUNCTION damson._segment_of(tid) RETURNS integer
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'damson_segment_of';

-- The ctid of a table's row, from its id in the engine.
CREATE FUNCTION damson._tid_of(oid, bigint) RETURNS tid
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'damson_tid_of_row';

CREATE FUNCTION damson._placement(relid oid, OUT distribution text, OUT distributed_by text[],
                                  OUT order_by text[], OUT segment_count integer)
    RETURNS SETOF record LANGUAGE c STABLE STRICT ROWS 1
    AS 'MODULE_PATHNAME', 'damson_placement_of';
CREATE VIEW damson.tables AS
    SELECT n.nspname AS table_schema, c.relname AS table_name, p.*
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, damson._placement(c.oid) p
    WHERE c.relam = (SELECT oid FROM pg_am WHERE amname = 'damson') AND n.nspname !~ '^pg_damson_'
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
    WHERE c.relam = (SELECT oid FROM pg_am WHERE amname = 'damson') AND n.nspname !~ '^pg_damson_';
GRANT SELECT ON damson.tables, damson.shards TO PUBLIC;

-- The planner replaces calls of pg_relation_size and its relatives by these.
CREATE FUNCTION damson._relation_size(regclass) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_relation_size_of';
CREATE FUNCTION damson._relation_size(regclass, text) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_relation_size_of';
CREATE FUNCTION damson._table_size(regclass) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_table_size_of';
CREATE FUNCTION damson._indexes_size(regclass) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_indexes_size_of';
CREATE FUNCTION damson._total_relation_size(regclass) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_total_relation_size_of';
CREATE FUNCTION damson._database_size(oid) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_database_size_of';
CREATE FUNCTION damson._database_size(name) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_named_database_size_of';

-- Moves a table, with its partitions, to the first segments of the cluster, as a job.
CREATE PROCEDURE damson._move("table" regclass, segment_count integer)
    LANGUAGE c AS 'MODULE_PATHNAME', 'damson_move_table';

CREATE FUNCTION damson._dispatch(envelope bytea, payload bytea) RETURNS bytea
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_dispatch';
REVOKE ALL ON FUNCTION damson._dispatch FROM PUBLIC;

-- The prepared transactions that are to commit.
CREATE TABLE damson._decisions (name name NOT NULL) USING heap;
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON damson._decisions
    EXECUTE FUNCTION damson._guard();

-- A segment's commit map. extension/txn/README.md explains it.
CREATE FUNCTION damson._greet(view bytea) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_greet';
CREATE FUNCTION damson._catch_up(view bytea) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_catch_up';
CREATE FUNCTION damson._enlist(view bytea, enlistment bytea) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_enlist';
CREATE FUNCTION damson._replicated_timeline() RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'damson_replicated_timeline';
REVOKE ALL ON FUNCTION damson._greet, damson._catch_up, damson._enlist, damson._replicated_timeline
    FROM PUBLIC;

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

-- A definition without what a dump and its restore may change: parentheses, and where casts go.
CREATE FUNCTION damson._gist(text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN regexp_replace($1, '::(character varying|double precision|[\w."]+)(\[\])?|[()]', '', 'g');
CREATE FUNCTION damson._grants(aclitem[], kind "char", owner oid) RETURNS text LANGUAGE sql STABLE
    RETURN (SELECT string_agg(item::text, ',' ORDER BY item::text COLLATE "C")
            FROM unnest(coalesce($1, acldefault(kind, owner))) item);

CREATE FUNCTION damson.trace(statement text) RETURNS json
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_trace';

-- The queries and loads on this node that have asked for cores or memory.
CREATE FUNCTION damson._tenants(OUT pid integer, OUT priority integer, OUT running integer,
                                OUT waiting integer, OUT leased_bytes bigint,
                                OUT waits_for_memory boolean)
    RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'damson_tenants';
REVOKE ALL ON FUNCTION damson._tenants FROM PUBLIC;

-- What must be the same on every node, by name.
CREATE FUNCTION damson._catalog(OUT object text, OUT definition text) RETURNS SETOF record
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
WITH member (class, id, part, definition) AS (
    SELECT tableoid, oid, 0, concat_ws(' ', nspowner::regrole,
        damson._grants(nspacl, 'n', nspowner))
    FROM pg_namespace WHERE nspname !~ '^pg_'
    UNION ALL
    SELECT tableoid, oid, 0, concat_ws(' ', relowner::regrole, relrowsecurity,
        damson._grants(relacl, CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner),
        pg_get_indexdef(oid), pg_get_partkeydef(oid), pg_get_expr(relpartbound, oid),
        (SELECT amname FROM pg_am WHERE oid = relam),
        (SELECT regexp_replace(label, ',segments=[0-9]+}$', '}') FROM pg_seclabel
         WHERE (classoid, objoid, provider) = (pg_class.tableoid, pg_class.oid, 'damson')))
    FROM pg_class WHERE oid NOT IN (SELECT indexrelid FROM pg_index WHERE NOT indisvalid)
    UNION ALL
    SELECT c.tableoid, c.oid, attnum, concat_ws(' ', attnum, format_type(atttypid, atttypmod),
        attnotnull, attcollation::regcollation, damson._grants(attacl, 'c', relowner))
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
    WHERE attnum > 0 AND NOT attisdropped AND relkind NOT IN ('i', 'I')
    UNION ALL
    SELECT tableoid, oid, 0, concat_ws(' ', typtype, typowner::regrole, typbasetype::regtype,
        (SELECT array_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum
         WHERE enumtypid = pg_type.oid))
    FROM pg_type
    UNION ALL
    SELECT tableoid, oid, 0, concat_ws(' ', proowner::regrole, prorettype::regtype,
        damson._grants(proacl, 'f', proowner), provolatile, proisstrict, prosecdef, proconfig,
        md5(coalesce(damson._gist(pg_get_function_sqlbody(oid)), prosrc)))
    FROM pg_proc
    UNION ALL SELECT tableoid, oid, 0, pg_get_constraintdef(oid) FROM pg_constraint
    UNION ALL SELECT tableoid, oid, 0, pg_get_expr(polqual, polrelid) FROM pg_policy
    UNION ALL SELECT tableoid, oid, 0, oprcode::regprocedure::text FROM pg_operator
    UNION ALL SELECT tableoid, oid, 0, castfunc::regprocedure::text FROM pg_cast
    UNION ALL SELECT tableoid, oid, 0, concat_ws(' ', collprovider, collcollate) FROM pg_collation
    UNION ALL SELECT tableoid, oid, 0, extversion FROM pg_extension
    UNION ALL
    SELECT tableoid, oid, 0, concat_ws(' ', rolsuper, rolinherit, rolbypassrls,
        (SELECT array_agg(roleid::regrole::text ORDER BY roleid::regrole::text)
         FROM pg_auth_members WHERE member = pg_authid.oid))
    FROM pg_authid)
SELECT type || ' ' || identity, coalesce(definition, '')
FROM (SELECT * FROM member WHERE id >= 16384 OFFSET 0) created, pg_identify_object(class, id, part)
WHERE identity !~ '(^| on )pg_(temp|toast)'
UNION ALL
SELECT 'version of the default collation', coalesce(pg_database_collation_actual_version(oid), '')
FROM pg_database WHERE datname = current_database()
UNION ALL
SELECT 'version of collation ' || oid::regcollation, coalesce(pg_collation_actual_version(oid), '')
FROM pg_collation
WHERE collprovider <> 'd' AND oid IN (
    SELECT attcollation FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
    WHERE relpersistence <> 't' AND NOT attisdropped)
$$;

CREATE FUNCTION damson._segment_catalogs(OUT segment_id integer, OUT object text,
                                         OUT definition text)
    RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'damson_segment_catalogs';
CREATE FUNCTION damson._inspect(oid, OUT segment_id integer, OUT finding text, OUT detail text)
    RETURNS SETOF record LANGUAGE c STABLE STRICT ROWS 1
    AS 'MODULE_PATHNAME', 'damson_inspect_table';

CREATE FUNCTION damson.check(OUT segment_id integer, OUT problem text, OUT object text,
                             OUT detail text) RETURNS SETOF record
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
WITH fact AS MATERIALIZED (
    SELECT segment_id, finding, 'table ' || oid::regclass AS object, detail
    FROM (SELECT c.oid FROM pg_class c JOIN pg_am ON pg_am.oid = relam
          WHERE amname = 'damson' AND relkind IN ('r', 'm') AND relpersistence <> 't'
              AND relnamespace::regnamespace::text !~ '^pg_damson_' OFFSET 0) t,
         damson._inspect(oid))
SELECT segment_id, 'catalog differs', object,
       CASE WHEN theirs.definition IS NULL THEN 'it is missing on the segment'
            WHEN ours.definition IS NULL THEN 'it is only on the segment'
            ELSE format('the coordinator has "%s", and the segment "%s"', ours.definition,
                        theirs.definition) END
FROM (damson.segments CROSS JOIN damson._catalog()) ours
     FULL JOIN damson._segment_catalogs() theirs USING (segment_id, object)
WHERE CASE WHEN ours.definition = theirs.definition THEN false
           ELSE damson._gist(ours.definition) IS DISTINCT FROM damson._gist(theirs.definition) END
UNION ALL
SELECT segment_id, finding, object, detail FROM fact WHERE finding <> 'contents'
UNION ALL
SELECT segment_id, 'replica differs', object, format('it has %s, and another %s', detail, usual)
FROM fact JOIN (SELECT object, mode() WITHIN GROUP (ORDER BY detail) AS usual
                FROM fact WHERE finding = 'contents' GROUP BY object) copies USING (object)
WHERE finding = 'contents' AND detail <> usual
ORDER BY 2, 3, 1
$$;
REVOKE ALL ON FUNCTION damson._catalog, damson._segment_catalogs, damson._inspect, damson.check
    FROM PUBLIC;

-- The jobs and their history, and orders to them. extension/jobs/record.c knows these layouts.
CREATE SEQUENCE damson._job_ids;
CREATE TABLE damson._jobs (
    has_ended boolean NOT NULL,
    id bigint NOT NULL,
    state integer NOT NULL,
    kind text NOT NULL,
    relid oid NOT NULL,
    table_schema text,
    table_name text,
    query text NOT NULL,
    role oid NOT NULL,
    session_role oid NOT NULL,
    settings bytea NOT NULL,
    phase integer NOT NULL,
    progress bytea NOT NULL,
    is_past_return boolean NOT NULL,
    schema_state integer NOT NULL,
    schema_states text NOT NULL,
    rows_done bigint NOT NULL,
    rows_expected bigint NOT NULL,
    snapshot text,
    submitted_at timestamptz NOT NULL,
    started_at timestamptz,
    turn_at timestamptz,
    ended_at timestamptz,
    depends_on bigint,
    priority integer NOT NULL,
    last_error text,
    error_count integer NOT NULL,
    lost_turns integer NOT NULL,
    notices bytea NOT NULL,
    error bytea NOT NULL
) USING heap;
CREATE INDEX _jobs_key ON damson._jobs (has_ended, id);
CREATE TABLE damson._job_orders (
    job_id bigint NOT NULL,
    given_at timestamptz NOT NULL,
    kind integer NOT NULL,
    priority integer NOT NULL
) USING heap;
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON damson._jobs
    EXECUTE FUNCTION damson._guard();
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON damson._job_orders
    EXECUTE FUNCTION damson._guard();

-- Errors, settings and plans may quote values that policies hide from pg_read_all_data.
ALTER TABLE damson._jobs ENABLE ROW LEVEL SECURITY;
ALTER TABLE damson._shadows ENABLE ROW LEVEL SECURITY;

CREATE VIEW damson.ddl_jobs WITH (security_barrier) AS
SELECT id, kind, table_schema, table_name, query, pg_get_userbyid(role) AS submitter,
       (ARRAY['queued', 'running', 'paused', 'rolling back', 'done', 'cancelled',
              'failed'])[state + 1] AS state,
       (ARRAY['none', 'delete only', 'write only', 'reorganization',
              'public'])[schema_state + 1] AS schema_state,
       string_to_array(schema_states, ',') AS schema_states, rows_done, rows_expected, snapshot,
       submitted_at, started_at, ended_at, depends_on, priority,
       CASE WHEN is_own THEN last_error END AS last_error, error_count
FROM (SELECT *, pg_has_role(role, 'USAGE')
                OR pg_has_role((SELECT relowner FROM pg_class WHERE oid = relid), 'USAGE') AS is_own
      FROM damson._jobs) job
WHERE is_own OR pg_has_role('pg_read_all_stats', 'USAGE');
GRANT SELECT ON damson.ddl_jobs TO PUBLIC;

-- They check the caller's privileges themselves.
CREATE FUNCTION damson.cancel_job(id bigint) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_cancel_job';
CREATE FUNCTION damson.pause_job(id bigint) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_pause_job';
CREATE FUNCTION damson.resume_job(id bigint) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_resume_job';
CREATE FUNCTION damson.set_job_priority(id bigint, priority integer) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_set_job_priority';

CREATE FUNCTION damson.add_segment(address text) RETURNS integer
    LANGUAGE c STRICT SET search_path = pg_catalog, pg_temp
    AS 'MODULE_PATHNAME', 'damson_add_segment';
CREATE FUNCTION damson.set_segment_address(segment_id integer, address text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_set_segment_address';
CREATE FUNCTION damson.remove_segment(segment_id integer) RETURNS void
    LANGUAGE c STRICT SET search_path = pg_catalog, pg_temp
    AS 'MODULE_PATHNAME', 'damson_remove_segment';
REVOKE ALL ON FUNCTION damson.add_segment, damson.set_segment_address, damson.remove_segment
    FROM PUBLIC;

-- The damson command adds and removes segments by these. extension/growth/README.md explains them.
CREATE FUNCTION damson._enroll_segment(segment_id integer, address text, OUT conninfo text,
                                       OUT identity text)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_enroll_segment';
CREATE FUNCTION damson._become_segment(cluster bigint, segment_id integer, server bigint)
    RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_become_segment';
-- How many of the segments are in the folder of a cluster that "damson start" made.
CREATE FUNCTION damson._local_segments() RETURNS integer LANGUAGE sql
    RETURN (SELECT coalesce(max(setting::integer), 0) FROM pg_file_settings
            WHERE name = 'damson._local_segments');
REVOKE ALL ON FUNCTION damson._enroll_segment, damson._become_segment, damson._local_segments
    FROM PUBLIC;
CREATE FUNCTION damson._hold_catalog() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'damson_hold_catalog_still';
CREATE FUNCTION damson._add_segment(segment_id integer, conninfo text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_add_enrolled_segment';
CREATE FUNCTION damson._place_new_tables(segment_count integer) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_place_new_tables';
CREATE FUNCTION damson._remove_segment(segment_id integer) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_remove_drained_segment';

-- extension/backup/README.md explains these.
CREATE FUNCTION damson.create_restore_point(name text, OUT segment_id integer, OUT lsn pg_lsn,
                                            OUT wal_file text)
    RETURNS SETOF record LANGUAGE c STRICT ROWS 4
    AS 'MODULE_PATHNAME', 'damson_create_restore_point';
CREATE FUNCTION damson._segment_conninfo(segment_id integer) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_segment_conninfo';
REVOKE ALL ON FUNCTION damson.create_restore_point, damson._segment_conninfo FROM PUBLIC;

-- What only a cluster without segments can have.
CREATE FUNCTION damson._misfits() RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
WITH placed AS (
    SELECT c.oid FROM pg_class c JOIN pg_seclabel ON (classoid, objoid) = (c.tableoid, c.oid)
    WHERE provider = 'damson' AND relpersistence <> 't')
SELECT format('%s %I on table %s', CASE contype WHEN 'f' THEN 'foreign key'
              ELSE 'exclusion constraint' END, conname, conrelid::regclass)
FROM pg_constraint
WHERE contype IN ('f', 'x') AND (conrelid IN (TABLE placed) OR confrelid IN (TABLE placed))
UNION ALL
SELECT format('invalid index %s', indexrelid::regclass)
FROM pg_index JOIN pg_class c ON c.oid = indexrelid
WHERE NOT indisvalid AND relkind = 'i' AND indrelid IN (TABLE placed)
    AND indrelid NOT IN (SELECT relid FROM damson._jobs WHERE NOT has_ended)
ORDER BY 1
$$;

-- The columns whose numbers a dump may lose. extension/growth/layout.c knows this form.
CREATE FUNCTION damson._hex(name) RETURNS text LANGUAGE sql STABLE
    RETURN encode(convert_to($1, getdatabaseencoding()), 'hex');
CREATE FUNCTION damson._layouts() RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
SELECT coalesce(string_agg(layout, ''), '') FROM (
    SELECT format(' %s.%s=%s', damson._hex(nspname), damson._hex(relname), string_agg(
        CASE WHEN attisdropped THEN '' ELSE damson._hex(attname) END, ',' ORDER BY attnum))
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
    GROUP BY nspname, relname
    HAVING bool_or(attisdropped OR attinhcount > 0 AND NOT relispartition)) relation (layout)
$$;
REVOKE ALL ON FUNCTION damson._hold_catalog, damson._add_segment, damson._place_new_tables,
    damson._remove_segment, damson._misfits, damson._hex, damson._layouts FROM PUBLIC;
