#include "remote.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "admin.h"
#include "catalog_copy.h"
#include "commands.h"
#include "connect.h"
#include "process.h"
#include "rebalance.h"
#include "util.h"

/* Holds the dumps, and what the programs print. */
static char *scratch_folder;
static pid_t scratch_owner;

static void remove_scratch_folder(void)
{
    char *folder = scratch_folder;
    scratch_folder = NULL;
    if (folder && getpid() == scratch_owner)
        remove_tree(folder);
}

static const char *make_scratch_folder(void)
{
    const char *parent = getenv("TMPDIR") ? realpath(getenv("TMPDIR"), NULL) : NULL;
    char *folder = format("%s/damson-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(folder))
        fail("could not create \"%s\": %s", folder, strerror(errno));
    scratch_folder = folder;
    scratch_owner = getpid();
    atexit(remove_scratch_folder);
    return folder;
}

static Cluster describe(const char *coordinator_conninfo, int segment_count)
{
    static const char *conninfos[1 + MAX_SEGMENTS];
    conninfos[0] = coordinator_conninfo;
    return (Cluster){.folder = "", .segment_count = segment_count, .conninfos = conninfos};
}

Remote remote_open(const char *url)
{
    Remote remote = {.conninfo = resolve_url(url)};
    Cluster cluster = describe(remote.conninfo, 0);
    Node node = cluster_node(&cluster, COORDINATOR_ID);
    remote.coordinator = admin_connect(&node, "postgres");
    admin_take_turn(remote.coordinator);
    return remote;
}

/* The copy replaces the databases of the server that it reaches. From this host, an address such as
 * 127.0.0.1 may lead to another than it does from the coordinator's. */
static void require_same_server(const Node *segment, const char *identity)
{
    PGconn *connection = admin_connect(segment, "postgres");
    if (strcmp(admin_identity(connection), identity) != 0)
        fail("the address of %s leads to another server from here than from the coordinator\n"
             "Run damson on the coordinator's host.",
             segment->name);
    PQfinish(connection);
}

/* Returns false if the server is a segment already. */
static bool enroll(Cluster *cluster, PGconn *coordinator, const char *address)
{
    int id = cluster->segment_count;
    admin_hold_catalog(coordinator);
    const PGresult *enrolled =
        admin_run(coordinator, "SELECT * FROM damson._enroll_segment($1, $2)",
                  WORDS(format("%d", id), address));
    admin_run(coordinator, "COMMIT", NULL);
    if (PQgetisnull(enrolled, 0, 0))
        return false;
    cluster->conninfos[1 + cluster->segment_count++] = PQgetvalue(enrolled, 0, 0);
    Node segment = cluster_node(cluster, id);
    require_same_server(&segment, PQgetvalue(enrolled, 0, 1));
    return true;
}

static void add_segments(Cluster *cluster, PGconn *coordinator, char *const *addresses)
{
    int first = cluster->segment_count;
    const char *added[MAX_SEGMENTS];
    if (first == 0 && *addresses)
        catalog_require_fit(cluster, coordinator);
    for (; *addresses; addresses++)
        if (enroll(cluster, coordinator, *addresses))
            added[cluster->segment_count - 1] = *addresses;
    if (cluster->segment_count == first)
        return;

    puts("Copying the catalog. DDL waits meanwhile.");
    cluster->folder = make_scratch_folder();
    catalog_copy(cluster, first, coordinator);
    remove_scratch_folder();
    for (int id = first; id < cluster->segment_count; id++)
        admin_run(coordinator, "SELECT damson._add_segment($1, $2)",
                  WORDS(format("%d", id), added[id]));
    admin_run(coordinator, "COMMIT", NULL);
}

static void print_count(int count)
{
    printf("Damson has %d segment%s.\n", count, count == 1 ? "" : "s");
}

void remote_expand(const Remote *remote, char *const *addresses)
{
    Cluster cluster = describe(remote->conninfo, admin_count_segments(remote->coordinator));
    add_segments(&cluster, remote->coordinator, addresses);
    rebalance(&cluster, remote->coordinator, cluster.segment_count);
    print_count(cluster.segment_count);
}

void remote_shrink(const Remote *remote)
{
    Cluster cluster = describe(remote->conninfo, admin_count_segments(remote->coordinator));
    int last = cluster.segment_count - 1;
    if (last < 0)
        fail("the cluster has no segments");
    if (PQntuples(admin_run(remote->coordinator, "SELECT WHERE damson._local_segments() > $1",
                            WORDS(format("%d", last)))))
        fail("segment %d is in the cluster's folder\nName that folder in place of the URL.", last);
    rebalance_and_remove(&cluster, remote->coordinator);
    printf("Segment %d has left, and its server may be deleted.\n", last);
    print_count(last);
}

void command_readdress(const Options *options)
{
    char *const *words = options->rest + 1;
    int segment;
    if (!words[0] || !words[1] || words[2] || !parse_int(words[0], 0, MAX_SEGMENTS - 1, &segment))
        fail_usage("\"readdress\" needs a segment's number and its new address");
    PGconn *coordinator = connect_to(options->folder);
    admin_run(coordinator, "SET log_parameter_max_length = 0", NULL);
    admin_run(coordinator, "SET log_parameter_max_length_on_error = 0", NULL);
    admin_run(coordinator, "SELECT damson.set_segment_address($1, $2)", WORDS(words[0], words[1]));
    PQfinish(coordinator);
    printf("Segment %d has its new address.\n", segment);
}
