/* expr.h: scalar expressions.
 *
 * Ownership: trees live in an arena. They may share subtrees, so rewrites copy and never edit.
 * Threads:   read-only once dm_expr_prepare has run. */
#ifndef DM_EXPR_H
#define DM_EXPR_H

#include "base/list.h"
#include "vector/vector.h"

/* Columns are numbered across a whole plan. */
typedef uint32_t DmColumn;

/* Operators give NULL if any argument is NULL, unless noted. "Alike" arguments have one kind,
 * except that decimals of any scale and numerics mix freely. Text is UTF-8. */
typedef enum {
    DM_OP_COLUMN,   /* `id` is the column */
    DM_OP_CONSTANT, /* `value` or `is_null` */
    DM_OP_PARAM,    /* `id` is the parameter; it becomes a constant before a query runs */
    DM_OP_HOST,     /* `id` is an expression that the host evaluates, NULLs and all */
    /* A string that the host makes, and that compares as the argument should. `id` is the host's.
     */
    DM_OP_SORT_KEY,

    /* Three-valued logic over any number of arguments. As in PostgreSQL, an argument raises no
     * error for a row that those before it have decided. */
    DM_OP_AND,
    DM_OP_OR,
    DM_OP_NOT,
    DM_OP_IS_NULL,  /* never NULL */
    DM_OP_IS_TRUE,  /* never NULL */
    DM_OP_CASE,     /* when, then, ..., else; only the rows that reach a branch evaluate it */
    DM_OP_COALESCE, /* lazy in the same way */
    DM_OP_GREATEST, /* of those that are not NULL; the first among equals */
    DM_OP_LEAST,
    DM_OP_SINGLE, /* (value, bigint count): a subquery's value; an error if count is over 1 */

    /* Two alike arguments. Strings compare as bytes. */
    DM_OP_EQUAL,
    DM_OP_NOT_EQUAL,
    DM_OP_LESS,
    DM_OP_LESS_EQUAL,
    DM_OP_GREATER,
    DM_OP_GREATER_EQUAL,
    DM_OP_DISTINCT, /* IS DISTINCT FROM; never NULL */
    DM_OP_IN,       /* a value, then one or more alike constants, which may be NULL */

    /* Alike integers, floats or numerics. Decimal arguments give a DM_NUMERIC. */
    DM_OP_ADD,
    DM_OP_SUBTRACT,
    DM_OP_MULTIPLY,
    DM_OP_DIVIDE, /* `id` may be DM_MAY_UNDERFLOW */
    DM_OP_MODULO, /* not floats */
    DM_OP_NEGATE,
    DM_OP_ABS,
    DM_OP_ROUND, /* (numeric, integer constant), giving a DM_NUMERIC */

    /* To the expression's type, as PostgreSQL casts: between integers and floats, from integers
     * to numeric and back, from decimal to numeric, and from boolean to integer. */
    DM_OP_CAST,
    DM_OP_CHECK_SMALLINT, /* any number, cast to smallint: a DM_INT32, or "smallint out of range" */

    DM_OP_LIKE,      /* (text, constant pattern that does not end in a lone backslash) */
    DM_OP_SUBSTRING, /* (text, integer from) or (text, integer from, integer for) */
    DM_OP_LENGTH,    /* in characters */
    DM_OP_CONCAT,
    DM_OP_TRIM_BLANKS, /* trailing ones */
    DM_OP_PAD_BLANKS,  /* to the `pad` of the argument's type */
    DM_OP_TRIM,        /* (text, the characters to drop) */
    DM_OP_TRIM_START,
    DM_OP_TRIM_END,
    DM_OP_POSITION, /* (text, what to find) */
    DM_OP_STARTS_WITH,
    DM_OP_LEFT,
    DM_OP_RIGHT,
    DM_OP_REPLACE,

    DM_OP_DATE_ADD,          /* (date, integer) */
    DM_OP_DATE_SUBTRACT,     /* (date, integer) */
    DM_OP_DATE_DIFFERENCE,   /* (date, date) */
    DM_OP_DATE_TO_TIMESTAMP, /* the cast */
    DM_OP_MIDNIGHT, /* the same, but a date too late for it becomes the last before infinity */
    DM_OP_TIMESTAMP_TO_DATE,
    DM_OP_EXTRACT, /* of a date, as a DM_NUMERIC; `id` is a DmDateField */

    /* Assisted: for an unusual first argument the host evaluates `id`, which takes that alone. The
     * other arguments are constants: bigints, unless noted. */
    DM_OP_UPPER,
    DM_OP_LOWER,
    DM_OP_PRINT,    /* an integer or a numeric, as text */
    DM_OP_PARSE,    /* the reverse */
    DM_OP_TO_FLOAT, /* a numeric */
    DM_OP_FLOOR,    /* these four take a numeric or a double */
    DM_OP_CEILING,
    DM_OP_SIGN,
    DM_OP_TRUNCATE,      /* (number) or (numeric, scale) */
    DM_OP_FIT_NUMERIC,   /* (numeric, precision, scale), giving a numeric or a decimal */
    DM_OP_DATE_TRUNC,    /* (date or timestamp, DmTimeField), giving a timestamp */
    DM_OP_DATE_PART,     /* the same, giving a numeric or a double */
    DM_OP_ADD_INTERVAL,  /* (date or timestamp, months, days, microseconds), giving a timestamp */
    DM_OP_REGEX_TEST,    /* (text, DmRegexFlags, a constant pattern); see regex.h */
    DM_OP_REGEX_PART,    /* the same, giving the first group if there is one, or else the match */
    DM_OP_REGEX_REPLACE, /* the same, and a constant replacement */

    DM_OP_COUNT
} DmOp;

/* A quotient of floats that is too small becomes zero, and is no error. */
#define DM_MAY_UNDERFLOW 1

typedef enum { DM_FIELD_YEAR, DM_FIELD_QUARTER, DM_FIELD_MONTH, DM_FIELD_DAY } DmDateField;

typedef enum {
    DM_TIME_YEAR,
    DM_TIME_QUARTER,
    DM_TIME_MONTH,
    DM_TIME_WEEK,
    DM_TIME_DAY,
    DM_TIME_HOUR,
    DM_TIME_MINUTE,
    DM_TIME_SECOND, /* the last that is also a unit to truncate to */
    DM_TIME_DAY_OF_WEEK,
    DM_TIME_ISO_DAY_OF_WEEK,
    DM_TIME_DAY_OF_YEAR,
    DM_TIME_ISO_YEAR,
    DM_TIME_EPOCH
} DmTimeField;

typedef struct DmExpr DmExpr;
typedef DM_LIST(DmExpr *) DmExprList;

struct DmExpr {
    DmOp op;
    DmType type;
    uint32_t id;
    DmExprList args;
    DmValue value;
    bool is_null;
    float cost;           /* while planning, if not 0: a scan tests its cheaper conditions first */
    const char *label;    /* how EXPLAIN shows a constant, a parameter or a host call */
    const void *prepared; /* whatever dm_expr_prepare worked out for this node */
};

static inline DmExpr *dm_arg(const DmExpr *expr, uint32_t position)
{
    return expr->args.items[position];
}

/* Whether evaluating the tree might raise an error. Such a tree must not see a row that a guard
 * would have kept from it. DM_OP_HOST always might. */
bool dm_expr_can_fail(const DmExpr *expr);

/* Whether the tree might need the evaluator's host_call. */
bool dm_expr_calls_host(const DmExpr *expr);

/* Whether the operator is sure to give NULL if any argument that it evaluates is NULL. */
bool dm_op_is_strict(DmOp op);

/* The operator as EXPLAIN shows it: "+", "AND", "substring". */
const char *dm_op_name(DmOp op);

/* Whether one node's argument count and types fit its operator, so that evaluating it is safe. */
bool dm_expr_is_well_formed(const DmExpr *expr);

#endif
