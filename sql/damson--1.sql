\echo Use "CREATE EXTENSION damson" to load this file. \quit

GRANT USAGE ON SCHEMA damson TO PUBLIC;

CREATE FUNCTION damson.table_handler(internal) RETURNS table_am_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'damson_table_handler';
CREATE ACCESS METHOD damson TYPE TABLE HANDLER damson.table_handler;
