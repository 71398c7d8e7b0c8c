\echo Use "CREATE EXTENSION damson" to load this file. \quit

GRANT USAGE ON SCHEMA damson TO PUBLIC;

CREATE FUNCTION damson.table_handler(internal) RETURNS table_am_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'damson_table_handler';
CREATE ACCESS METHOD damson TYPE TABLE HANDLER damson.table_handler;

CREATE FUNCTION damson._segments(OUT segment_id integer, OUT host text, OUT port integer)
    RETURNS SETOF record LANGUAGE c STABLE ROWS 8 AS 'MODULE_PATHNAME', 'damson_segments';
CREATE VIEW damson.segments AS SELECT * FROM damson._segments();
GRANT SELECT ON damson.segments TO PUBLIC;

CREATE FUNCTION damson._dispatch(envelope bytea, payload bytea) RETURNS bytea
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'damson_dispatch';
REVOKE ALL ON FUNCTION damson._dispatch FROM PUBLIC;

-- The prepared transactions that are to commit.
CREATE TABLE damson._decisions (name name NOT NULL) USING heap;
