/* node.c: the cluster file, and its copy in shared memory.
 *
 *   version 1
 *   role coordinator         or: role segment 2
 *   segment 0 CONNINFO       on a coordinator, one line per segment, in order
 *   default 2                last, and only while the segments from this one on are drained */
#include "postgres.h"

#include "common/string.h"
#include "funcapi.h"
#include "libpq-fe.h"
#include "storage/spin.h"
#include "utils/builtins.h"

#include "catalog/cluster_file.h"
#include "catalog/node.h"
#include "compat/shared_memory.h"
#include "compat/standby.h"

#define CONNINFO_BYTES 1024
#define ALL_SEGMENTS (-1)

/* What a file says. */
typedef struct {
    int segment_id;
    int count;
    int default_count; /* or ALL_SEGMENTS */
    const char *conninfos[DAMSON_MAX_SEGMENTS];
} Contents;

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
static const char *append_segment(Contents *contents, const char *conninfo)
{
    if (contents->segment_id >= 0)
        return "Only a coordinator lists segments.";
    if (contents->count == DAMSON_MAX_SEGMENTS)
        return psprintf("A cluster has at most %d segments.", DAMSON_MAX_SEGMENTS);
    if (strlen(conninfo) >= CONNINFO_BYTES)
        return "The connection string is too long.";
    PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
    bool is_valid = options && conninfo[strspn(conninfo, " \t\f\v")] && !strpbrk(conninfo, "\r\n");
    PQconninfoFree(options);
    if (!is_valid)
        return "The connection string is not valid.";
    contents->conninfos[contents->count++] = conninfo;
    return NULL;
}

static const char *parse_role(Contents *contents, const char *line)
{
    int end = 0;
    if (strcmp(line, "role coordinator") == 0)
        return NULL;
    if (sscanf(line, "role segment %3d%n", &contents->segment_id, &end) == 1 && line[end] == '\0' &&
        contents->segment_id >= 0 && contents->segment_id < DAMSON_MAX_SEGMENTS)
        return NULL;
    return "Expected \"role coordinator\", or \"role segment\" and a number.";
}

static const char *parse_segment(Contents *contents, const char *line)
{
    int id, end = 0;
    if (contents->default_count != ALL_SEGMENTS)
        return "Nothing may follow the line \"default\".";
    if (sscanf(line, "default %3d%n", &id, &end) == 1 && !line[end] && id >= 0 &&
        id < contents->count) {
        contents->default_count = id;
        return NULL;
    }
    if (sscanf(line, "segment %3d %n", &id, &end) != 1 || id != contents->count || !line[end])
        return psprintf("Expected \"segment %d\" and a connection string.", contents->count);
    return append_segment(contents, line + end);
}

static const char *parse_entry(Contents *contents, int entry, const char *line)
{
    if (entry == 0)
        return strcmp(line, "version 1") == 0 ? NULL : "Expected \"version 1\".";
    return entry == 1 ? parse_role(contents, line) : parse_segment(contents, line);
}

/* `text` is NULL if there is no file. */
static Contents parse(const char *text)
{
    Contents contents = {.segment_id = -1, .default_count = ALL_SEGMENTS};
    if (text == NULL)
        return contents;
    const char *fault = NULL;
    int line_number = 0, entries = 0;
    for (char *rest = pstrdup(text); fault == NULL && rest && *rest; line_number++) {
        char *line = strsep(&rest, "\n");
        if (pg_strip_crlf(line) > 0 && line[0] != '#')
            fault = parse_entry(&contents, entries++, line);
    }
    if (fault == NULL && entries < 2)
        fault = "The file ends before the node's role.";
    if (fault)
        ereport(FATAL, errcode(ERRCODE_CONFIG_FILE_ERROR),
                errmsg("invalid cluster file \"%s\" at line %d", damson_cluster_file_path(),
                       line_number),
                errdetail_internal("%s", fault));
    return contents;
}

static char *format(const Contents *contents)
{
    StringInfoData text;
    initStringInfo(&text);
    appendStringInfoString(&text, "version 1\n");
    if (contents->segment_id < 0)
        appendStringInfoString(&text, "role coordinator\n");
    else
        appendStringInfo(&text, "role segment %d\n", contents->segment_id);
    for (int id = 0; id < contents->count; id++)
        appendStringInfo(&text, "segment %d %s\n", id, contents->conninfos[id]);
    if (contents->default_count != ALL_SEGMENTS)
        appendStringInfo(&text, "default %d\n", contents->default_count);
    return text.data;
}

/* Never raises. Readers take no lock for the counts, so the entries come first. */
static void adopt(const Contents *contents)
{
    segment_id = contents->segment_id;
    for (int id = 0; id < contents->count; id++) {
        if (id < segments->count &&
            strcmp(segments->entries[id].conninfo, contents->conninfos[id]) == 0)
            continue;
        SpinLockAcquire(&segments->lock);
        strlcpy(segments->entries[id].conninfo, contents->conninfos[id], CONNINFO_BYTES);
        segments->entries[id].serial++;
        SpinLockRelease(&segments->lock);
    }
    pg_write_barrier();
    segments->count = contents->count;
    segments->default_count = contents->default_count;
}

static void adopt_text(const char *text)
{
    Contents contents = parse(text);
    adopt(&contents);
}

static void read_into(void *memory)
{
    segments = memset(memory, 0, sizeof *segments);
    SpinLockInit(&segments->lock);
    adopt_text(damson_cluster_file_text());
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
    damson_follow_cluster_file(adopt_text);
}

static Contents current_contents(void)
{
    Contents contents = {segment_id, segments->count, segments->default_count, {NULL}};
    for (int id = 0; id < contents.count; id++)
        contents.conninfos[id] = damson_node_conninfo(id);
    return contents;
}

/* A promoted standby must not list a segment that the caller has deleted since. */
static void change(const Contents *contents)
{
    XLogRecPtr end = damson_replace_cluster_file(format(contents));
    adopt(contents);
    damson_await_standby(end, -1);
}

void damson_node_add_segment(const char *conninfo)
{
    Contents contents = current_contents();
    const char *fault = append_segment(&contents, conninfo);
    if (fault)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("cannot add the segment"),
                errdetail_internal("%s", fault));
    contents.default_count = ALL_SEGMENTS;
    change(&contents);
}

void damson_node_remove_segment(void)
{
    Contents contents = current_contents();
    contents.count--;
    contents.default_count = ALL_SEGMENTS;
    change(&contents);
}

void damson_node_set_default_count(int count)
{
    Contents contents = current_contents();
    contents.default_count = count == contents.count ? ALL_SEGMENTS : count;
    change(&contents);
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
