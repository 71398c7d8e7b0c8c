#include "load/table.h"

#include "load/report.h"

/* PostgreSQL's built-in types have fixed OIDs. */
static Kind kind_of(const char *type, char category)
{
    static const struct {
        const char *oid;
        Kind kind;
    } kinds[] = {{"16", KIND_BOOLEAN},  {"20", KIND_INTEGER}, {"21", KIND_INTEGER},
                 {"23", KIND_INTEGER},  {"700", KIND_NUMBER}, {"701", KIND_NUMBER},
                 {"1700", KIND_NUMBER}, {"790", KIND_MONEY},  {"1082", KIND_DATE},
                 {"1114", KIND_DATE},   {"1184", KIND_DATE}};
    for (size_t at = 0; at < COUNT_OF(kinds); at++)
        if (strcmp(type, kinds[at].oid) == 0)
            return kinds[at].kind;
    return category == 'S' || category == 'E' ? KIND_TEXT : KIND_OTHER;
}

static const char *first_value(const PGresult *result)
{
    return result && PQntuples(result) > 0 && !PQgetisnull(result, 0, 0) ? PQgetvalue(result, 0, 0)
                                                                         : NULL;
}

static const char *quote_by_sql_rules(PGconn *session, const char *name)
{
    return first_value(session_try_value(
        session,
        "SELECT string_agg(quote_ident(part), '.' ORDER BY number) "
        "FROM unnest(parse_ident($1)) WITH ORDINALITY AS parts (part, number) HAVING count(*) <= 2",
        name));
}

static const char *look_up(PGconn *session, const char *sql_name)
{
    return sql_name ? first_value(session_query(session, "SELECT to_regclass($1)", sql_name))
                    : NULL;
}

const char *table_find(PGconn *session, const char *name)
{
    const char *found = look_up(session, quote_by_sql_rules(session, name));
    return found ? found : look_up(session, session_quote(session, name));
}

const char *table_new_name(PGconn *session, const char *name)
{
    const char *sql_name = quote_by_sql_rules(session, name);
    return sql_name ? sql_name : session_quote(session, name);
}

/* Domains are followed down to their base types. */
static const char columns_query[] =
    "WITH RECURSIVE typed (number, type, modifier, has_default) AS ("
    "    SELECT attnum, atttypid, atttypmod, atthasdef OR attidentity <> '' FROM pg_attribute"
    "    WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped"
    "  UNION ALL"
    "    SELECT number, typbasetype, greatest(modifier, typtypmod),"
    "           has_default OR typdefault IS NOT NULL"
    "    FROM typed JOIN pg_type t ON t.oid = type WHERE typtype = 'd') "
    "SELECT attname, quote_ident(attname), type, typcategory,"
    "       type = 'money'::regtype OR modifier >= 4 AND (modifier - 4) & 2047 < 3,"
    "       has_default, attgenerated <> '' "
    "FROM typed JOIN pg_type t ON t.oid = type AND typtype <> 'd'"
    "  JOIN pg_attribute ON attrelid = $1::regclass AND attnum = number "
    "ORDER BY number";

static const char table_query[] =
    "WITH parts (part) AS (SELECT $1::regclass UNION SELECT relid FROM "
    "pg_partition_tree($1::regclass)) "
    "SELECT relname,"
    "       EXISTS (SELECT FROM pg_index, parts"
    "               WHERE indrelid = part AND (indisunique OR indisexclusion)) OR"
    "       EXISTS (SELECT FROM pg_trigger, parts WHERE tgrelid = part) "
    "FROM pg_class WHERE oid = $1::regclass";

static bool is_true(const PGresult *result, int row, int column)
{
    return PQgetvalue(result, row, column)[0] == 't';
}

Table table_describe(PGconn *session, const char *sql_name)
{
    const PGresult *facts = session_query(session, table_query, sql_name);
    const PGresult *rows = session_query(session, columns_query, sql_name);
    int count = PQntuples(rows);
    if (count == 0)
        fail_load("table %s has no columns", sql_name);
    Column *columns = allocate((size_t) count, sizeof *columns);
    const char **sql_names = allocate((size_t) count, sizeof *sql_names);
    for (int row = 0; row < count; row++) {
        sql_names[row] = PQgetvalue(rows, row, 1);
        columns[row] =
            (Column){.name = PQgetvalue(rows, row, 0),
                     .kind = kind_of(PQgetvalue(rows, row, 2), *PQgetvalue(rows, row, 3)),
                     .rounds_thousandths = is_true(rows, row, 4),
                     .has_default = is_true(rows, row, 5),
                     .is_generated = is_true(rows, row, 6)};
    }
    return (Table){.sql_name = sql_name,
                   .bare_name = PQgetvalue(facts, 0, 0),
                   .columns = {columns, count},
                   .sql_column_names = sql_names,
                   .has_late_checks = is_true(facts, 0, 1)};
}
