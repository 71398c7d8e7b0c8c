#include "postgres.h"

#include "gang/reports.h"

/* Positions in `codes`. The rest name objects. */
enum { STATE, MESSAGE, DETAIL, HINT, CONTEXT, FIRST_NAME };

static const int codes[] = {PG_DIAG_SQLSTATE,       PG_DIAG_MESSAGE_PRIMARY, PG_DIAG_MESSAGE_DETAIL,
                            PG_DIAG_MESSAGE_HINT,   PG_DIAG_CONTEXT,         PG_DIAG_SCHEMA_NAME,
                            PG_DIAG_TABLE_NAME,     PG_DIAG_COLUMN_NAME,     PG_DIAG_DATATYPE_NAME,
                            PG_DIAG_CONSTRAINT_NAME};

typedef struct {
    const char *fields[lengthof(codes)]; /* NULL where it has none */
} Report;

typedef struct Notice {
    struct Notice *next;
    int level;
    Report report;
    char text[FLEXIBLE_ARRAY_MEMBER];
} Notice;

/* From malloc, oldest first. */
static Notice *held;
static Notice **held_end = &held;

bool damson_has_severity(const PGresult *report, const char *severity)
{
    const char *actual = PQresultErrorField(report, PG_DIAG_SEVERITY_NONLOCALIZED);
    return actual && strcmp(actual, severity) == 0;
}

const char *damson_primary_message(const PGresult *report)
{
    const char *message = PQresultErrorField(report, PG_DIAG_MESSAGE_PRIMARY);
    return message ? message : PQresultErrorMessage(report);
}

static Report report_of(const PGresult *result)
{
    Report report;
    for (size_t at = 0; at < lengthof(codes); at++)
        report.fields[at] = PQresultErrorField(result, codes[at]);
    report.fields[MESSAGE] = damson_primary_message(result);
    return report;
}

static int error_code(const Report *report)
{
    const char *state = report->fields[STATE];
    if (state == NULL || strlen(state) != 5)
        return ERRCODE_CONNECTION_FAILURE;
    return MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]);
}

/* For use inside ereport. */
static int copy_report(const Report *report)
{
    const char *const *fields = report->fields;
    errcode(error_code(report));
    errmsg_internal("%s", fields[MESSAGE]);
    if (fields[DETAIL])
        errdetail_internal("%s", fields[DETAIL]);
    if (fields[HINT])
        errhint("%s", fields[HINT]);
    if (fields[CONTEXT])
        errcontext("%s", fields[CONTEXT]);
    for (size_t at = FIRST_NAME; at < lengthof(codes); at++)
        if (fields[at])
            err_generic_string(codes[at], fields[at]);
    return 0;
}

void damson_raise_report(const PGresult *failure, int segment)
{
    Report report = report_of(failure);
    ereport(ERROR, copy_report(&report), errcontext("on segment %d", segment));
}

static int level_of(const PGresult *notice)
{
    return damson_has_severity(notice, "WARNING")  ? WARNING
           : damson_has_severity(notice, "NOTICE") ? NOTICE
           : damson_has_severity(notice, "INFO")   ? INFO
                                                   : DEBUG1;
}

/* Like libpq, it loses a notice for which there is no memory. */
void damson_hold_notice(const PGresult *notice)
{
    Report report = report_of(notice);
    if (ERRCODE_TO_CATEGORY(error_code(&report)) == ERRCODE_OPERATOR_INTERVENTION)
        return;
    size_t bytes = 0;
    for (size_t at = 0; at < lengthof(codes); at++)
        bytes += report.fields[at] ? strlen(report.fields[at]) + 1 : 0;
    Notice *copy = calloc(1, sizeof *copy + bytes);
    if (copy == NULL)
        return;
    copy->level = level_of(notice);
    char *text = copy->text;
    for (size_t at = 0; at < lengthof(codes); at++) {
        if (report.fields[at] == NULL)
            continue;
        copy->report.fields[at] = text;
        text = stpcpy(text, report.fields[at]) + 1;
    }
    *held_end = copy;
    held_end = &copy->next;
}

static pg_noinline void give_all(void)
{
    for (const Notice *notice = held; notice; notice = notice->next)
        ereport(notice->level, copy_report(&notice->report));
}

void damson_give_notices(void)
{
    if (held == NULL)
        return;
    PG_TRY();
    {
        give_all();
    }
    PG_CATCH();
    {
        damson_drop_notices();
        PG_RE_THROW();
    }
    PG_END_TRY();
    damson_drop_notices();
}

void damson_drop_notices(void)
{
    while (held) {
        Notice *next = held->next;
        free(held);
        held = next;
    }
    held_end = &held;
}
