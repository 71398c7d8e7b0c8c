\echo Use "CREATE EXTENSION damson" to load this file. \quit

GRANT USAGE ON SCHEMA damson TO PUBLIC;
