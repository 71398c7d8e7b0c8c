/* node.c: the cluster file, and its copy in shared memory.
 *
 *   version 1
 *   role coordinator         or: role segment 2
 *   cluster HEX              the cluster's id
 *   segment 0 CONNINFO       on a coordinator, one line per segment, in order
 *   server HEX               the id of the segment above, or of this one, if it joined later
 *   default 2                last, and only while the segments from this one on are drained */
#include "postgres.h"

#include <inttypes.h>

#include "common/string.h"
#include "lib/stringinfo.h"
#include "libpq-fe.h"
#include "storage/spin.h"

#include "catalog/cluster_file.h"
#include "catalog/node.h"
#include "compat/shared_memory.h"
#include "compat/standby.h"

#define CONNINFO_BYTES 1024
#define ALL_SEGMENTS (-1)

/* What a file says. */
typedef struct {
    DamsonIdentity identity;
    int count;
    int default_count; /* or ALL_SEGMENTS */
    const char *conninfos[DAMSON_MAX_SEGMENTS];
    uint64 servers[DAMSON_MAX_SEGMENTS];
} Contents;

/* A removed segment keeps its entry, for those who read the count just before. */
typedef struct {
    slock_t lock; /* for the entries and the ids */
    DamsonIdentity identity;
    volatile int count;
    volatile int default_count; /* or ALL_SEGMENTS */
    struct {
        uint32 serial;
        uint64 server;
        char conninfo[CONNINFO_BYTES];
    } entries[DAMSON_MAX_SEGMENTS];
} Segments;

static Segments *segments;

int damson_node_segment_id(void)
{
    return segments->identity.segment;
}

DamsonIdentity damson_node_identity(void)
{
    SpinLockAcquire(&segments->lock);
    DamsonIdentity identity = segments->identity;
    SpinLockRelease(&segments->lock);
    return identity;
}

DamsonIdentity damson_segment_identity(int segment)
{
    SpinLockAcquire(&segments->lock);
    DamsonIdentity identity = {segments->identity.cluster, segment,
                               segments->entries[segment].server};
    SpinLockRelease(&segments->lock);
    return identity;
}

bool damson_node_is_unattached(void)
{
    return damson_node_identity().cluster == 0 && damson_node_segment_id() < 0 &&
           segments->count == 0;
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
static const char *check_conninfo(const char *conninfo)
{
    if (strlen(conninfo) >= CONNINFO_BYTES)
        return "The connection string is too long.";
    PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
    bool is_valid = options && conninfo[strspn(conninfo, " \t\f\v")] && !strpbrk(conninfo, "\r\n");
    PQconninfoFree(options);
    return is_valid ? NULL : "The connection string is not valid.";
}

static const char *append_segment(Contents *contents, const char *conninfo)
{
    if (contents->identity.segment >= 0)
        return "Only a coordinator lists segments.";
    if (contents->count == DAMSON_MAX_SEGMENTS)
        return psprintf("A cluster has at most %d segments.", DAMSON_MAX_SEGMENTS);
    contents->conninfos[contents->count++] = conninfo;
    return check_conninfo(conninfo);
}

static const char *parse_role(Contents *contents, const char *line)
{
    int end = 0, *segment = &contents->identity.segment;
    if (strcmp(line, "role coordinator") == 0)
        return NULL;
    if (sscanf(line, "role segment %3d%n", segment, &end) == 1 && line[end] == '\0' &&
        *segment >= 0 && *segment < DAMSON_MAX_SEGMENTS)
        return NULL;
    return "Expected \"role coordinator\", or \"role segment\" and a number.";
}

static bool parse_id(const char *line, const char *word, uint64 *id)
{
    size_t length = strlen(word);
    int end = 0;
    return strncmp(line, word, length) == 0 &&
           sscanf(line + length, "%16" SCNx64 "%n", id, &end) == 1 && line[length + end] == '\0';
}

static const char *parse_segment(Contents *contents, const char *line)
{
    int id, end = 0;
    if (contents->default_count != ALL_SEGMENTS)
        return "Nothing may follow the line \"default\".";
    if (parse_id(line, "cluster ", &contents->identity.cluster) ||
        parse_id(line, "server ",
                 contents->count > 0 ? &contents->servers[contents->count - 1]
                                     : &contents->identity.server))
        return NULL;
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
    Contents contents = {.identity.segment = -1, .default_count = ALL_SEGMENTS};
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

static void format_id(StringInfo text, const char *word, uint64 id)
{
    if (id != 0)
        appendStringInfo(text, "%s %016llx\n", word, (unsigned long long) id);
}

static char *format(const Contents *contents)
{
    StringInfoData text;
    initStringInfo(&text);
    appendStringInfoString(&text, "version 1\n");
    if (contents->identity.segment < 0)
        appendStringInfoString(&text, "role coordinator\n");
    else
        appendStringInfo(&text, "role segment %d\n", contents->identity.segment);
    format_id(&text, "cluster", contents->identity.cluster);
    format_id(&text, "server", contents->identity.server);
    for (int id = 0; id < contents->count; id++) {
        appendStringInfo(&text, "segment %d %s\n", id, contents->conninfos[id]);
        format_id(&text, "server", contents->servers[id]);
    }
    if (contents->default_count != ALL_SEGMENTS)
        appendStringInfo(&text, "default %d\n", contents->default_count);
    return text.data;
}

/* Never raises. Readers take no lock for the counts, so the entries come first. */
static void adopt(const Contents *contents)
{
    SpinLockAcquire(&segments->lock);
    segments->identity = contents->identity;
    SpinLockRelease(&segments->lock);
    for (int id = 0; id < contents->count; id++) {
        if (id < segments->count && segments->entries[id].server == contents->servers[id] &&
            strcmp(segments->entries[id].conninfo, contents->conninfos[id]) == 0)
            continue;
        SpinLockAcquire(&segments->lock);
        strlcpy(segments->entries[id].conninfo, contents->conninfos[id], CONNINFO_BYTES);
        segments->entries[id].server = contents->servers[id];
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
    Contents contents = {.identity = damson_node_identity(),
                         .count = segments->count,
                         .default_count = segments->default_count};
    for (int id = 0; id < contents.count; id++) {
        contents.conninfos[id] = damson_node_conninfo(id);
        contents.servers[id] = damson_segment_identity(id).server;
    }
    return contents;
}

/* A promoted standby must not list a segment that the caller has deleted since. */
static void change(const Contents *contents)
{
    const char *text = format(contents);
    Contents as_read = parse(text); /* so that a restart changes nothing */
    XLogRecPtr end = damson_replace_cluster_file(text);
    adopt(&as_read);
    damson_await_standby(end, -1);
}

uint64 damson_make_id(void)
{
    uint64 id = 0;
    while (id == 0)
        if (!pg_strong_random(&id, sizeof id))
            elog(ERROR, "could not generate a random number");
    return id;
}

void damson_node_set_identity(DamsonIdentity identity)
{
    Contents contents = current_contents();
    contents.identity = identity;
    change(&contents);
}

void damson_node_check_conninfo(const char *conninfo)
{
    const char *fault = check_conninfo(conninfo);
    if (fault)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("invalid address of a segment"), errdetail_internal("%s", fault));
}

void damson_node_set_conninfo(int segment, const char *conninfo)
{
    damson_node_check_conninfo(conninfo);
    Contents contents = current_contents();
    contents.conninfos[segment] = conninfo;
    change(&contents);
}

void damson_node_add_segment(const char *conninfo, uint64 server)
{
    Contents contents = current_contents();
    const char *fault = append_segment(&contents, conninfo);
    if (fault)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("cannot add the segment"),
                errdetail_internal("%s", fault));
    contents.servers[contents.count - 1] = server;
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
