/* translate.h: PostgreSQL's queries as optimized engine plans. Results are palloc'd. */
#ifndef DAMSON_TRANSLATE_H
#define DAMSON_TRANSLATE_H

#include "nodes/pathnodes.h"

#include "translate/program.h"

typedef struct {
    const char *refusal; /* what the engine lacks; if this is set, nothing else is */
    DamsonProgram program;
    double rows;
    List *results; /* for each of the program's columns, an expression that has its type */
    /* The query's target list, in which a PARAM_EXEC stands for each of those columns. What only
     * the coordinator may evaluate is left there. */
    List *targets;
    List *invalidations; /* PlanInvalItems for the functions and types that it depends on */
    List *partitions;    /* the OIDs of those that it reads, which the query does not name */
    bool may_not_repeat; /* the caller sets it, if that matters: see repeatable.h */
} DamsonTranslation;

typedef enum {
    DAMSON_STATEMENT, /* all of one */
    DAMSON_SOURCE,    /* of the rows that a write takes one by one */
    /* Its targets are left to PostgreSQL, which evaluates them only for the rows that it keeps. */
    DAMSON_SUBQUERY
} DamsonQueryRole;

/* Leaves `query` unchanged. `params` may be NULL. The program for an INSERT, UPDATE or DELETE has
 * no results: it writes the rows itself, to its last table. */
DamsonTranslation damson_translate_query(const Query *query, ParamListInfo params,
                                         DamsonQueryRole role);

typedef struct DamsonTranslator DamsonScanTranslator;

/* Begins a program that reads one table. Takes those of *clauses (RestrictInfos, in their order of
 * evaluation) that the engine may test, and leaves the rest. */
DamsonScanTranslator *damson_begin_scan_translation(PlannerInfo *root, const RelOptInfo *table,
                                                    List **clauses);
/* The results are the attributes, and then the row id. */
DamsonProgram damson_end_scan_translation(DamsonScanTranslator *translator, List *attributes);

/* The subqueries into which PostgreSQL may move a volatile condition: one of the query's own, or
 * with `is_entered` one from above. Run by themselves, their joins would come before it. */
List *damson_entered_subqueries(const Query *query, bool is_entered);

#endif
