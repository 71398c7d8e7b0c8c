/* node.c: the cluster file, and its copy in shared memory.
 *
 *   version 1
 *   role coordinator         or: role segment 2
 *   segment 0 CONNINFO       on a coordinator, one line per segment, in order
 *   default 2                last, and only while the segments from this one on are drained */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/string.h"
#include "funcapi.h"
#include "libpq-fe.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/spin.h"
#include "utils/builtins.h"

#include "catalog/node.h"
#include "compat/shared_memory.h"

#define CLUSTER_FILE "damson.cluster"
#define CONNINFO_BYTES 1024
#define ALL_SEGMENTS (-1)

/* A removed segment keeps its entry, for those who read the count just before. */
typedef struct {
    slock_t lock; /* for the entries */
    volatile int count;
    volatile int default_count; /* or ALL_SEGMENTS */
    struct {
        uint32 serial;
        char conninfo[CONNINFO_BYTES];
    } entries[DAMSON_MAX_SEGMENTS];
} Segments;

static int segment_id = -1;
static Segments *segments;

int damson_node_segment_id(void)
{
    return segment_id;
}

int damson_node_segment_count(void)
{
    return segments->count;
}

int damson_node_default_count(void)
{
    int count = segments->default_count;
    return count == ALL_SEGMENTS ? segments->count : count;
}

char *damson_node_conninfo(int segment)
{
    char *conninfo = palloc(CONNINFO_BYTES);
    SpinLockAcquire(&segments->lock);
    strlcpy(conninfo, segments->entries[segment].conninfo, CONNINFO_BYTES);
    SpinLockRelease(&segments->lock);
    return conninfo;
}

uint32 damson_node_serial(int segment)
{
    return segments->entries[segment].serial;
}

/* The parsers return what is wrong, or NULL. They never quote the line: it may hold a password. */
static const char *check_new_segment(const char *conninfo)
{
    if (segment_id >= 0)
        return "Only a coordinator lists segments.";
    if (segments->count == DAMSON_MAX_SEGMENTS)
        return psprintf("A cluster has at most %d segments.", DAMSON_MAX_SEGMENTS);
    if (strlen(conninfo) >= CONNINFO_BYTES)
        return "The connection string is too long.";
    PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
    bool is_valid = options && conninfo[strspn(conninfo, " \t\f\v")] && !strpbrk(conninfo, "\r\n");
    PQconninfoFree(options);
    return is_valid ? NULL : "The connection string is not valid.";
}

static void append_segment(const char *conninfo)
{
    SpinLockAcquire(&segments->lock);
    strlcpy(segments->entries[segments->count].conninfo, conninfo, CONNINFO_BYTES);
    segments->entries[segments->count].serial++;
    SpinLockRelease(&segments->lock);
    pg_write_barrier();
    segments->count++;
}

static const char *parse_role(const char *line)
{
    int end = 0;
    if (strcmp(line, "role coordinator") == 0)
        return NULL;
    if (sscanf(line, "role segment %3d%n", &segment_id, &end) == 1 && line[end] == '\0' &&
        segment_id >= 0 && segment_id < DAMSON_MAX_SEGMENTS)
        return NULL;
    return "Expected \"role coordinator\", or \"role segment\" and a number.";
}

static const char *parse_segment(const char *line)
{
    int id, end = 0;
    if (segments->default_count != ALL_SEGMENTS)
        return "Nothing may follow the line \"default\".";
    if (sscanf(line, "default %3d%n", &id, &end) == 1 && !line[end] && id >= 0 &&
        id < segments->count) {
        segments->default_count = id;
        return NULL;
    }
    if (sscanf(line, "segment %3d %n", &id, &end) != 1 || id != segments->count || !line[end])
        return psprintf("Expected \"segment %d\" and a connection string.", segments->count);
    const char *fault = check_new_segment(line + end);
    if (fault == NULL)
        append_segment(line + end);
    return fault;
}

static const char *parse_entry(int entry, const char *line)
{
    if (entry == 0)
        return strcmp(line, "version 1") == 0 ? NULL : "Expected \"version 1\".";
    return entry == 1 ? parse_role(line) : parse_segment(line);
}

static char *cluster_file_path(void)
{
    return psprintf("%s/%s", DataDir, CLUSTER_FILE);
}

static void read_into(void *memory)
{
    segments = memset(memory, 0, sizeof *segments);
    segments->default_count = ALL_SEGMENTS;
    SpinLockInit(&segments->lock);

    char *path = cluster_file_path();
    FILE *file = AllocateFile(path, "r");
    if (file == NULL && errno == ENOENT)
        return;
    if (file == NULL)
        ereport(FATAL, errcode_for_file_access(), errmsg("could not open file \"%s\": %m", path));

    StringInfoData line;
    const char *fault = NULL;
    int line_number = 0, entries = 0;
    initStringInfo(&line);
    while (fault == NULL && pg_get_line_buf(file, &line)) {
        line_number++;
        if (pg_strip_crlf(line.data) > 0 && line.data[0] != '#')
            fault = parse_entry(entries++, line.data);
    }
    if (ferror(file))
        ereport(FATAL, errcode_for_file_access(), errmsg("could not read file \"%s\": %m", path));
    FreeFile(file);
    if (fault == NULL && entries < 2)
        fault = "The file ends before the node's role.";
    if (fault)
        ereport(FATAL, errcode(ERRCODE_CONFIG_FILE_ERROR),
                errmsg("invalid cluster file \"%s\" at line %d", path, line_number),
                errdetail_internal("%s", fault));
}

static Size segments_bytes(void)
{
    return sizeof(Segments);
}

/* The role is needed before there is shared memory, which a crash makes anew. */
void damson_read_cluster_file(void)
{
    read_into(palloc(sizeof(Segments)));
    damson_reserve_shared_memory("Damson segments", segments_bytes, read_into);
}

/* It has the first `kept_count` segments, and then `added` unless that is NULL. */
static void write_cluster_file(int kept_count, const char *added, int default_count)
{
    StringInfoData text;
    initStringInfo(&text);
    appendStringInfoString(&text, "version 1\nrole coordinator\n");
    for (int id = 0; id < kept_count + (added != NULL); id++)
        appendStringInfo(&text, "segment %d %s\n", id,
                         id < kept_count ? segments->entries[id].conninfo : added);
    if (default_count != ALL_SEGMENTS)
        appendStringInfo(&text, "default %d\n", default_count);

    const char *draft = psprintf("%s.new", cluster_file_path());
    int file = OpenTransientFilePerm(draft, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
    errno = file < 0 ? errno : ENOSPC; /* a short write sets none */
    if (file < 0 || write(file, text.data, text.len) != text.len || CloseTransientFile(file) != 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not write file \"%s\": %m", draft));
    /* After a failure it is unknown which file a restart would find. */
    durable_rename(draft, cluster_file_path(), PANIC);
}

void damson_node_add_segment(const char *conninfo)
{
    const char *fault = check_new_segment(conninfo);
    if (fault)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("cannot add the segment"),
                errdetail_internal("%s", fault));
    write_cluster_file(segments->count, conninfo, ALL_SEGMENTS);
    append_segment(conninfo);
    segments->default_count = ALL_SEGMENTS;
}

void damson_node_remove_segment(void)
{
    write_cluster_file(segments->count - 1, NULL, ALL_SEGMENTS);
    segments->count--;
    segments->default_count = ALL_SEGMENTS;
}

void damson_node_set_default_count(int count)
{
    int stored = count == segments->count ? ALL_SEGMENTS : count;
    write_cluster_file(segments->count, NULL, stored);
    segments->default_count = stored;
}

/* NULL if it is left to libpq's default. */
static char *option_of(int segment, const char *keyword)
{
    char value[CONNINFO_BYTES] = "";
    PQconninfoOption *options = PQconninfoParse(damson_node_conninfo(segment), NULL);
    for (PQconninfoOption *option = options; option && option->keyword; option++)
        if (option->val && strcmp(option->keyword, keyword) == 0)
            strlcpy(value, option->val, sizeof value);
    PQconninfoFree(options);
    return value[0] ? pstrdup(value) : NULL;
}

PG_FUNCTION_INFO_V1(damson_segments);
Datum damson_segments(PG_FUNCTION_ARGS)
{
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
    InitMaterializedSRF(fcinfo, 0);
    for (int id = 0; id < damson_node_segment_count(); id++) {
        const char *host = option_of(id, "host"), *port = option_of(id, "port");
        Datum values[] = {Int32GetDatum(id), CStringGetTextDatum(host ? host : ""),
                          Int32GetDatum(port ? strtol(port, NULL, 10) : 0)};
        bool nulls[] = {false, host == NULL, port == NULL};
        tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
    }
    return (Datum) 0;
}
