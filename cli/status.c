/* status.c: "damson status". Of a segment outside the folder, only the coordinator can tell. */
#include <stdio.h>
#include <string.h>

#include "admin.h"
#include "commands.h"
#include "connect.h"
#include "owner.h"
#include "server.h"
#include "util.h"

#define TEXT_ROW "%-12s %-10s %-6s %-8s %s\n"

/* What is not known is NULL, or 0. */
typedef struct {
    int segment_id;
    const char *state;
    const char *host, *port, *url, *data_dir;
    pid_t pid;
    const char *fault;
} Status;

static void print_json_field(const char *name, const char *text)
{
    printf(", \"%s\": %s", name, text ? "\"" : "null");
    if (!text)
        return;
    for (const unsigned char *next = (const unsigned char *) text; *next; next++) {
        if (*next == '"' || *next == '\\')
            printf("\\%c", *next);
        else if (*next < ' ')
            printf("\\u%04x", *next);
        else
            putchar(*next);
    }
    putchar('"');
}

static void print_json(const Status *node)
{
    bool is_segment = node->segment_id != COORDINATOR_ID;
    printf("%s\n  {\"role\": \"%s\", \"segment_id\": %s", is_segment ? "," : "{\"nodes\": [",
           is_segment ? "segment" : "coordinator",
           is_segment ? format("%d", node->segment_id) : "null");
    print_json_field("url", node->url);
    print_json_field("data_dir", node->data_dir);
    printf(", \"pid\": %s, \"up\": %s}", node->pid ? format("%d", node->pid) : "null",
           !node->state                     ? "null"
           : strcmp(node->state, "up") == 0 ? "true"
                                            : "false");
}

static void print_text(const Status *node)
{
    bool is_segment = node->segment_id != COORDINATOR_ID;
    const char *place = node->host ? format("on %s", node->host) : "elsewhere";
    if (!is_segment)
        printf(TEXT_ROW, "NODE", "STATE", "PORT", "PID", "DATA DIRECTORY");
    printf(TEXT_ROW, is_segment ? format("segment%d", node->segment_id) : "coordinator",
           node->state ? node->state : "unknown", node->port ? node->port : "-",
           node->pid ? format("%d", node->pid) : "-", node->data_dir ? node->data_dir : place);
    if (node->fault)
        printf("  %s\n", node->fault);
}

static const char *value_or_null(const PGresult *rows, int row, int column)
{
    return PQgetisnull(rows, row, column) ? NULL : PQgetvalue(rows, row, column);
}

static const PGresult *probe_segments(PGconn *coordinator)
{
    return admin_run(coordinator, "SELECT host, port, fault FROM damson._probe_segments()", NULL);
}

static void print_probed(const PGresult *segments, int first, void (*print)(const Status *))
{
    for (int id = first; id < PQntuples(segments); id++)
        print(&(Status){.segment_id = id,
                        .state = PQgetisnull(segments, id, 2) ? "up" : "down",
                        .host = value_or_null(segments, id, 0),
                        .port = value_or_null(segments, id, 1),
                        .fault = value_or_null(segments, id, 2)});
}

static void print_by_url(const char *url, void (*print)(const Status *))
{
    PGconn *coordinator = connect_to(url);
    const PGresult *segments = probe_segments(coordinator);
    print(&(Status){.segment_id = COORDINATOR_ID,
                    .state = "up",
                    .host = PQhost(coordinator),
                    .port = PQport(coordinator)});
    print_probed(segments, 0, print);
    PQfinish(coordinator);
}

static void print_by_folder(const char *path, void (*print)(const Status *))
{
    Cluster cluster = open_finished_cluster(path);
    owner_become(cluster.folder);
    bool can_ask = false;
    for (int id = COORDINATOR_ID; id < cluster.segment_count; id++) {
        Node node = cluster_node(&cluster, id);
        pid_t pid = server_pid(&node);
        bool up = pid != 0 && server_accepts_connections(&node);
        const char *running = up ? "up" : "not ready";
        can_ask |= up && id == COORDINATOR_ID;
        print(&(Status){.segment_id = id,
                        .state = pid ? running : "down",
                        .port = format("%d", node.port),
                        .url = node_url(&node),
                        .data_dir = node.data_dir,
                        .pid = pid});
    }
    int listed = cluster_count_with_remote(&cluster);
    if (listed > cluster.segment_count && can_ask) {
        Node node = cluster_node(&cluster, COORDINATOR_ID);
        PGconn *coordinator = admin_connect(&node, "postgres");
        print_probed(probe_segments(coordinator), cluster.segment_count, print);
        PQfinish(coordinator);
        return;
    }
    for (int id = cluster.segment_count; id < listed; id++)
        print(&(Status){.segment_id = id});
}

void command_status(const Options *options)
{
    void (*print)(const Status *) = options->json ? print_json : print_text;
    (is_url(options->folder) ? print_by_url : print_by_folder)(options->folder, print);
    if (options->json)
        puts("\n]}");
}
