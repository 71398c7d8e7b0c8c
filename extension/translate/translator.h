/* translator.h: what the translator's files share.
 *
 * Failure: damson_decline jumps back to where the translation began, so no caller may hold a
 *          reference to a relation or a cache entry across a call that may refuse. */
#ifndef DAMSON_TRANSLATOR_H
#define DAMSON_TRANSLATOR_H

#include <setjmp.h>

#include "nodes/pathnodes.h"
#include "storage/lockdefs.h"

#include "optimizer/optimize.h"
#include "plan/exprs.h"
#include "plan/row_id.h"
#include "translate/program.h"

/* Most quotients have this scale, which only speed depends on. */
#define DAMSON_USUAL_QUOTIENT_SCALE 16

/* What PostgreSQL's planner takes an expression to cost, once it has merged the subqueries. */
typedef struct {
    double per_row;
    bool is_exact;
} DamsonCost;

/* A subplan, with a value for each column of the query or range table entry that it stands for. */
typedef struct {
    DmNode *node;
    DmExprList values; /* of a table, NULL until they are needed */
    const RangeTblEntry *table;
    DmExpr *is_present; /* if its whole rows are used: NULL in those that an outer join adds */
    DamsonCost *costs;  /* of a subquery's values */
} DamsonRows;

/* What a grouped query's aggregates need done before the last step. */
typedef struct {
    List *sets;     /* of the references that each groups by, the shortest first */
    DmNode *expand; /* makes a copy for each set; NULL without any */
    DmExprList distinct_values;
    DmColumnList distinct_results; /* the columns of DISTINCT aggregates */
    DM_LIST(uint32_t) distinct_of; /* for each, which of the values it takes */
    List *host_calls;              /* Aggrefs that have no kernel, cut from their leaves */
    List *host_leaves;
    DmNode host; /* only their definitions, and their leaves' values */
} DamsonGrouping;

/* One query, or one subquery. */
typedef struct DamsonLevel {
    Query *query;
    struct DamsonLevel *outer;
    struct DamsonLevel *reader; /* of its rows, which for a WITH query need not be the outer one */
    DamsonRows *sources;        /* by range table index */
    int source_count;
    DmNode **input;    /* what a subquery in an expression is joined to; NULL where none may be */
    List *gates;       /* the fixed terms of the condition at hand, which guard the others */
    DmExprList guards; /* all that keeps rows from the expression at hand, unless it is empty */
    bool has_lateral;
    bool is_gated; /* such a term may keep all rows from the later clauses */
    /* Once the level is grouped, expressions are built from its keys and aggregates. */
    DmNode *aggregate;
    List *group_exprs;
    DmExprList group_values;
    DamsonGrouping grouping;
    List *known_exprs; /* window and set functions that have been computed */
    DmExprList known_values;
} DamsonLevel;

typedef struct {
    Oid table;
    AttrNumber attribute;
    DmColumn column;
    double table_rows;
    bool needs_figures; /* it was never analyzed, and its stripes have not been asked */
    DmColumnSample from_stripes;
} DamsonSampledColumn;

/* Which of the functions that only the coordinator may call the engine can have it call. */
typedef enum { DAMSON_NO_LOCAL_CALLS, DAMSON_STABLE_CALLS, DAMSON_VOLATILE_CALLS } DamsonLocalCalls;

typedef struct {
    const CommonTableExpr *cte;
    DmColumnList columns;
} DamsonSharedCte;

/* A condition on a heap table, in both forms. */
typedef struct {
    Node *term;
    DmExpr *condition;
} DamsonFedTerm;

/* A scan that becomes an append: see partition_scan.c. */
typedef struct {
    uint32_t source;
    const RangeTblEntry *table;
    bool is_behind_barrier;
    Oid checked_user; /* picks the user mapping of a foreign partition */
} DamsonComposedScan;

typedef struct DamsonTranslator {
    DmPlan *plan;
    DamsonProgram program;
    PlannerInfo *root; /* for folding constants and recording dependencies */
    DamsonLevel *level;
    DmExprList sublink_values; /* what PARAM_SUBLINKs stand for */
    List *row_subqueries;      /* of SET (a, b) = ... */
    DmExprList *assigned_rows; /* their values, once they are translated */
    bool is_guarded;           /* PostgreSQL might not evaluate the expression at hand */
    bool is_behind_barrier;    /* in a view that hides rows */
    bool leaves_targets;       /* to the query around it, which may not need them for all rows */
    bool qualifies_names;
    bool has_choices; /* that depend on estimates */
    DamsonLocalCalls local_calls;
    int sequence_calls;
    int depth;
    DM_LIST(DamsonSampledColumn) sampled;
    DM_LIST(DamsonSharedCte) ctes; /* in step with the plan's shared subplans */
    DM_LIST(DamsonFedTerm) fed_terms;
    DM_LIST(DamsonComposedScan) composed;
    DM_LIST(DamsonFedTerm) pruning_terms;
    List *partitions; /* the OIDs of those that it has locked */
    /* The plan's count of segments should be the largest among the tables that are split or
     * written, or else the smallest among the replicated ones. 0 if there are none. */
    uint32_t most_segments;
    uint32_t fewest_copies;
    jmp_buf *on_refusal;
    const char *refusal;
} DamsonTranslator;

/* translate.c */
DM_PRINTF(2, 3) _Noreturn void damson_decline(DamsonTranslator *t, const char *format, ...);

/* select.c. Calls damson_flatten_query. */
void damson_flatten_or_decline(DamsonTranslator *t, Query *query);
/* The values may still use outer columns. With `targets`, as DamsonTranslation has them,
 * the values are the program's results, and `results` gets their expressions. */
DamsonRows damson_translate_select(DamsonTranslator *t, Query *query, DamsonLevel *outer,
                                   List **targets, List **results);

/* grouping.c. Between the start and the finish, expressions are built from keys and aggregates. */
void damson_start_grouping(DamsonTranslator *t, DmNode **node);
void damson_finish_grouping(DamsonTranslator *t);
void damson_keep_keys_whole(Query *query); /* before its expressions are simplified */
DmExpr *damson_translate_grouping(DamsonTranslator *t, const GroupingFunc *call);
/* Returns what stands for the value above the aggregate. */
DmExpr *damson_group_by(DamsonTranslator *t, DmNode *aggregate, DmExpr *value, const Node *expr,
                        const SortGroupClause *clause);
/* What to group by, or with `order`, which is filled in but for its column, to sort by. */
DmExpr *damson_key_form(DamsonTranslator *t, DmExpr *value, const Node *expr,
                        const SortGroupClause *clause, DmSortKey *order);

/* windows.c. The second keeps the rows of each partition whose ranking is at most `count`. */
void damson_apply_windows(DamsonTranslator *t, DmNode **node);
void damson_keep_top_ranks(DamsonTranslator *t, DmNode **node, DmExprList keys, DmOrder order,
                           DmAggregate ranking, int64 count);

/* set_functions.c */
void damson_apply_set_functions(DamsonTranslator *t, DmNode **node);
DamsonRows damson_function_rows(DamsonTranslator *t, RangeTblEntry *entry);
DamsonRows damson_values_rows(DamsonTranslator *t, const RangeTblEntry *entry);

/* set_operations.c. The second defines a column of `node` for each position in the lists. */
DamsonRows damson_translate_set_operation(DamsonTranslator *t, Node *operation);
DmExprList damson_define_alternatives(DamsonTranslator *t, DmNode *node, DmExprList *lists,
                                      int count);

/* fed_rows.c */
/* Whether it uses no column, aggregate or WITH query from outside itself. */
bool damson_is_self_contained(Node *node);
bool damson_reads_damson_table(Node *node);
bool damson_can_feed(const RangeTblEntry *entry);
/* `entry` is in the range table of `owner`. */
DamsonRows damson_fed_rows(DamsonTranslator *t, const Query *owner, const RangeTblEntry *entry);
DamsonRows damson_fed_cte_rows(DamsonTranslator *t, const RangeTblEntry *entry, const Query *owner);
void damson_note_term(DamsonTranslator *t, Node *term, DmExpr *condition);
void damson_complete_feeds(DamsonTranslator *t);

/* write.c. Puts the nodes that write `table` above the rows of damson_write_source's query. */
DmNode *damson_add_modify(DamsonTranslator *t, DamsonRows rows, const Query *write);
Query *damson_write_source(DamsonTranslator *t, const Query *write);

/* from.c */
DmNode *damson_translate_from(DamsonTranslator *t, Node *item);
Node *damson_simplify(DamsonTranslator *t, Node *expr);
const CommonTableExpr *damson_find_cte(DamsonTranslator *t, const RangeTblEntry *entry,
                                       DamsonLevel **owner);
bool damson_is_inlined(const CommonTableExpr *cte);

/* conditions.c. All but the first need the level's sources. */
List *damson_split_condition(DamsonTranslator *t, Node *condition);
List *damson_ordered_terms(DamsonTranslator *t, Node *condition, bool is_of_join);
DamsonCost damson_cost_of(DamsonTranslator *t, Node *expr);
DmExpr *damson_translate_term(DamsonTranslator *t, Node *term);
void damson_add_filter(DamsonTranslator *t, DmNode **node, Node *condition);

/* volatile_conditions.c. Rewrites the level's FROM and WHERE, before they are translated. */
void damson_place_volatile_conditions(DamsonTranslator *t);

/* table_scan.c */
uint32_t damson_add_table(DamsonTranslator *t, Oid table, LOCKMODE lock, const char *label);
DamsonRows damson_scan_table(DamsonTranslator *t, const RangeTblEntry *table);
DmExpr *damson_table_column(DamsonTranslator *t, DamsonRows *scan, AttrNumber attribute);
DmExpr *damson_address_column(DamsonTranslator *t, DamsonRows *scan, uint32_t source);

/* statistics.c */
void damson_describe_column(DamsonTranslator *t, const DamsonRows *scan, AttrNumber attribute,
                            DmColumn column);
void damson_describe_unanalyzed(DamsonTranslator *t);
bool damson_sample_column(void *translator, DmColumn column, DmColumnSample *sample);

/* table_sample.c */
DmNode *damson_sample_rows(DamsonTranslator *t, DamsonRows *scan);

/* partition_scan.c. Composing is the optimizer's callback, and may not refuse. */
DamsonRows damson_scan_parent(DamsonTranslator *t, const RangeTblEntry *parent);
DmNode *damson_compose_scan(void *translator, const DmNode *scan);
DmExpr *damson_table_identity(DamsonTranslator *t, DamsonRows *scan, bool as_name);
/* The Var in `tableoid::regclass::text`, or NULL for any other expression. */
const Var *damson_table_name_subject(const DamsonTranslator *t, const Node *expr);

/* partition_pruning.c. The second gives the OIDs of leaves, and locks them. */
void damson_note_pruning_term(DamsonTranslator *t, Node *term, DmExpr *condition);
List *damson_unpruned_partitions(DamsonTranslator *t, const RangeTblEntry *parent,
                                 const DmNode *scan);
AttrNumber damson_partition_attribute(Oid parent, Oid partition, uint32_t attribute);

/* partition_bounds.c. Only bounds on columns that the scan has by then. */
void damson_add_partition_bounds(DamsonTranslator *t, DamsonRows *partition, Oid root);

/* local_calls.c */
void damson_allow_local_calls(DamsonTranslator *t, Query *query, bool is_run_to_end);
/* Inlining a function can bring out calls that the query as it was written does not have. */
void damson_review_local_calls(DamsonTranslator *t, Node *written, Node *simplified);

/* volatile_calls.c */
void damson_decline_volatile_defaults(DamsonTranslator *t, const Query *query);
void damson_check_revealed_calls(DamsonTranslator *t, Node *written, Node *simplified);
void damson_decline_equal_calls(DamsonTranslator *t, Node *targets);
void damson_decline_repeated_calls(DamsonTranslator *t, const Query *subquery);

/* subquery_values.c. The values are columns, except that with `may_defer` one that can fail is left
 * for its users to compute. An outer join can make only columns NULL, so it must have those of its
 * optional side computed first. */
DamsonRows damson_subquery_rows(DamsonTranslator *t, const Query *query, DamsonLevel *outer,
                                bool may_defer);
/* Copies even a plain column of an outer query, so that an outer join can make the copy NULL. */
DmColumn damson_own_column(DamsonTranslator *t, DmNode **node, DmExpr *value);
bool damson_is_merged_by_postgres(const Query *query);
bool damson_uses_deferred(const DamsonTranslator *t, Node *expr);
void damson_compute_deferred(DamsonTranslator *t, Node *item, DmNode **node);

/* expression.c */
DmExpr *damson_translate_expr(DamsonTranslator *t, Node *expr);
DmExprList damson_translate_all(DamsonTranslator *t, List *exprs);
/* Computes the value for each row of the level's input. */
DmExpr *damson_as_column(DamsonTranslator *t, DmExpr *value);
/* What the level has computed for the expression, or NULL. */
DmExpr *damson_known_value(const DamsonLevel *level, const Node *expr);
void damson_note_value(DamsonTranslator *t, Node *expr, DmExpr *value);
/* What can stand for the expression in several places. */
Node *damson_evaluated_once(DamsonTranslator *t, Node *expr);
Node *damson_null_unless(Expr *test, Node *value); /* a CASE */
/* Whether it has one value for the whole statement. */
bool damson_is_fixed(Node *expr);
/* Whether the engine supplies the expression as it is, even to a host call. */
bool damson_is_leaf(DamsonTranslator *t, Node *expr);

/* rows.c. The first returns the FROM item's node, readied for the second. The third may return
 * NULL, before it translates anything. */
DmNode *damson_mark_presence(DamsonTranslator *t, int index, DmNode *node);
DmExpr *damson_whole_row(DamsonTranslator *t, DamsonLevel *level, const Var *var);
DmExpr *damson_compare_rows(DamsonTranslator *t, const RowCompareExpr *rows);

/* values.c */
DmType damson_stored_type(DamsonTranslator *t, Oid type, int32 typmod);
DmType damson_type_of(DamsonTranslator *t, const Node *expr);
DmExpr *damson_constant(DamsonTranslator *t, const Const *constant);
DmExpr *damson_param(DamsonTranslator *t, Node *expr);
/* For a value that names no temporary object. Never declines. */
DmExpr *damson_permanent_param(DamsonTranslator *t, Node *expr);
DmExpr *damson_cast(DamsonTranslator *t, DmExpr *value, DmKind kind);
DmExpr *damson_padded(DamsonTranslator *t, DmExpr *string);
DmExpr *damson_trimmed(DamsonTranslator *t, DmExpr *string);
/* Brings alternatives for one value to forms that can stand in for the returned type. */
DmType damson_unify(DamsonTranslator *t, DmExpr **values[], int count);

/* comparisons.c. The first is the form in which the engine compares the value of `expr` as its
 * type's own operators do, or NULL; the second, whether there is one; the third, whether the value
 * needs no sort key for that. */
DmExpr *damson_comparable(DamsonTranslator *t, DmExpr *value, const Node *expr, bool needs_order);
bool damson_is_comparable(const Node *expr, bool needs_order);
bool damson_can_compare(Oid type, Oid collation, bool needs_order);
DmExpr *damson_list_kernel(DamsonTranslator *t, const ScalarArrayOpExpr *call); /* as below */

/* kernels.c. Each returns NULL if the engine has no kernel, before it translates anything. */
DmExpr *damson_operator_kernel(DamsonTranslator *t, const OpExpr *call);
DmExpr *damson_function_kernel(DamsonTranslator *t, const FuncExpr *call);
DmExpr *damson_extreme_kernel(DamsonTranslator *t, const MinMaxExpr *call);
DmExpr *damson_text_cast_kernel(DamsonTranslator *t, const CoerceViaIO *cast); /* assisted.c */
void damson_note_function(DamsonTranslator *t, Oid function);

/* aggregates.c */
DmExpr *damson_translate_aggregate(DamsonTranslator *t, const Aggref *aggref);
bool damson_aggregate_has_kernel(Oid function, List *args, Oid collation, bool is_distinct);
/* Defines what it needs in `node`, an aggregate or a window. `filter` may be NULL. */
DmExpr *damson_kernel_aggregate(DamsonTranslator *t, DmNode *node, Oid function, List *args,
                                Expr *filter, bool is_distinct);
/* Which of the distinct values an aggregate's column takes, or -1. */
int damson_distinct_position(const DamsonGrouping *grouping, DmColumn column);

/* sublink.c. The last takes a whole term of a WHERE, and returns false if it is no subquery. */
DmExpr *damson_translate_sublink(DamsonTranslator *t, const SubLink *link);
DmExpr *damson_assigned_value(DamsonTranslator *t, const Param *param); /* of SET (a, b) = ... */
bool damson_join_sublink(DamsonTranslator *t, Node *term);

/* host_expr.c */
/* A copy with a PARAM_EXEC in place of each leaf, which is its position in *leaves. */
Node *damson_cut_leaves(DamsonTranslator *t, Node *expr, List **leaves);
/* The same for the argument of an aggregate, which only the rows that pass `filter` reach. */
Node *damson_cut_filtered(DamsonTranslator *t, Node *arg, Expr *filter, List **leaves);
Node *damson_leaf_param(Node *leaf, List **leaves);
const char *damson_describe_expr(Node *expr); /* for EXPLAIN */
/* Has the host evaluate `code`, which has one parameter, for `value`. */
DmExpr *damson_host_function(DamsonTranslator *t, Node *code, DmExpr *value);
bool damson_names_catalog_object(Oid type);
/* Why only the coordinator's own executor may evaluate such a copy, or NULL. */
const char *damson_why_not_shippable(Node *expr);
/* Returns its position among the program's host calls. */
uint32_t damson_add_host_code(DamsonTranslator *t, Node *code);
DmExpr *damson_host_call(DamsonTranslator *t, Node *expr);

#endif
