/* plan.h: how one table becomes its shadow. Everything in a plan goes by name, so that each node
 * can use it. The coordinator keeps plans in damson._shadows, where writers find them.
 *
 * Ownership: everything is palloc'd, or points into the bytes that it was read from. */
#ifndef DAMSON_REWRITE_PLAN_H
#define DAMSON_REWRITE_PLAN_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

#include "base/bytes.h"

/* A stored format. */
typedef enum {
    DAMSON_KEPT,
    DAMSON_DROPPED,
    DAMSON_CONVERTED, /* its value is computed from the old row */
    DAMSON_GENERATED  /* and this one's from the new row */
} DamsonColumnFate;

typedef struct {
    DamsonColumnFate fate;
    bool not_null;
    const char *name;
    const char *type; /* these three only for a column that is computed */
    const char *collation;
    const char *value;
} DamsonNewColumn;

/* An index's statement, or the expression of a check constraint that rows have yet to pass. */
typedef struct {
    const char *name;
    const char *text;
} DamsonDefinition;

typedef struct {
    const char *schema; /* the shadow's, which has the table's name */
    const char *name;
    const char *label;
    int from_count; /* of segments, as in a placement */
    int to_count;
    bool converts_on_coordinator;
    bool is_deterministic; /* every node would give a row the same new values */
    List *columns;         /* a DamsonNewColumn for each attribute number */
    List *checks;
    List *indexes;

    /* These mean something only on the coordinator. */
    Oid table;
    int cluster_count;
    uint64 shape_before, shape_after; /* see damson_table_shape */
    Oid role;                         /* whose code the plan is, and their settings */
    const char *settings;
    uint32 settings_bytes;
} DamsonShadowPlan;

void damson_put_plan(DmBuffer *buffer, const DamsonShadowPlan *plan);
DamsonShadowPlan *damson_get_plan(DmReader *reader);

void damson_store_plan(int64 job, const DamsonShadowPlan *plan);
void damson_drop_plans(int64 job);

/* In the order of the tables' OIDs. The first reads no plan. */
List *damson_planned_tables(int64 job);
List *damson_plans_of_job(int64 job);

/* NULL if there is none. */
DamsonShadowPlan *damson_plan_of_table(Oid table);

/* InvalidOid if it does not exist. Takes no lock. */
Oid damson_shadow_of(const DamsonShadowPlan *plan);
Relation damson_open_shadow(const DamsonShadowPlan *plan, LOCKMODE lock);

/* A plan's SQL is written and parsed under fixed settings, which last until this level ends. */
int damson_use_plain_settings(void);

/* `sql` is an expression over the table's columns. */
Node *damson_parse_value(const char *sql, Relation table);
Node *damson_transform_value(Node *raw, Relation table);
char *damson_value_text(Node *value, Oid table);

#endif
