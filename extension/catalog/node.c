/* node.c: reads the cluster file, once, before the first backend starts.
 *
 *   version 1
 *   role coordinator         or: role segment 2
 *   segment 0 CONNINFO       on a coordinator, one line per segment, in order */
#include "postgres.h"

#include "common/string.h"
#include "funcapi.h"
#include "libpq-fe.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "catalog/node.h"

#define CLUSTER_FILE "damson.cluster"

typedef struct {
    char *conninfo;
    char *host; /* NULL, like the port, if left to libpq's default */
    char *port;
} Segment;

static int segment_id = -1;
static int segment_count;
static Segment segments[DAMSON_MAX_SEGMENTS];

int damson_node_segment_id(void)
{
    return segment_id;
}

int damson_node_segment_count(void)
{
    return segment_count;
}

const char *damson_node_conninfo(int segment)
{
    return segments[segment].conninfo;
}

/* The parsers return what is wrong, or NULL. They never quote the line: it may hold a password. */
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
    if (segment_id >= 0)
        return "Only a coordinator lists segments.";
    if (segment_count == DAMSON_MAX_SEGMENTS)
        return psprintf("A cluster has at most %d segments.", DAMSON_MAX_SEGMENTS);
    if (sscanf(line, "segment %3d %n", &id, &end) != 1 || id != segment_count || !line[end])
        return psprintf("Expected \"segment %d\" and a connection string.", segment_count);

    PQconninfoOption *options = PQconninfoParse(line + end, NULL);
    if (options == NULL)
        return "The connection string is not valid.";
    Segment *segment = &segments[segment_count++];
    segment->conninfo = MemoryContextStrdup(TopMemoryContext, line + end);
    for (PQconninfoOption *option = options; option->keyword; option++) {
        if (option->val && strcmp(option->keyword, "host") == 0)
            segment->host = MemoryContextStrdup(TopMemoryContext, option->val);
        if (option->val && strcmp(option->keyword, "port") == 0)
            segment->port = MemoryContextStrdup(TopMemoryContext, option->val);
    }
    PQconninfoFree(options);
    return NULL;
}

static const char *parse_entry(int entry, const char *line)
{
    if (entry == 0)
        return strcmp(line, "version 1") == 0 ? NULL : "Expected \"version 1\".";
    return entry == 1 ? parse_role(line) : parse_segment(line);
}

void damson_read_cluster_file(void)
{
    char *path = psprintf("%s/%s", DataDir, CLUSTER_FILE);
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

PG_FUNCTION_INFO_V1(damson_segments);
Datum damson_segments(PG_FUNCTION_ARGS)
{
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
    InitMaterializedSRF(fcinfo, 0);
    for (int id = 0; id < segment_count; id++) {
        const Segment *segment = &segments[id];
        Datum values[] = {Int32GetDatum(id),
                          CStringGetTextDatum(segment->host ? segment->host : ""),
                          Int32GetDatum(segment->port ? strtol(segment->port, NULL, 10) : 0)};
        bool nulls[] = {false, segment->host == NULL, segment->port == NULL};
        tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
    }
    return (Datum) 0;
}
