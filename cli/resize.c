/* resize.c: "damson expand" and "damson shrink". Both can be ended at any point and run again: each
 * step starts from what the coordinator has, and a segment that it does not list holds no row. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "admin.h"
#include "catalog_copy.h"
#include "commands.h"
#include "owner.h"
#include "process.h"
#include "rebalance.h"
#include "server.h"
#include "setup.h"
#include "util.h"

typedef struct {
    Cluster cluster;
    PGconn *coordinator;
} Resize;

/* This lock is not the folder's, since "damson start" must work while tables move. */
static void take_turn(const Cluster *cluster)
{
    const char *path = cluster_password_path(cluster);
    int lock = open(path, O_RDONLY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
        return;
    if (errno == EWOULDBLOCK)
        puts("Waiting for another \"damson expand\" or \"damson shrink\".");
    if (lock < 0 || flock(lock, LOCK_EX) != 0)
        fail("could not lock \"%s\": %s", path, strerror(errno));
}

/* The session of a command that was killed may still be adding a segment. The hold waits for it. */
static Resize begin(const char *path)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    Cluster found = open_finished_cluster(path);
    owner_become(found.folder);
    setup_require_extension();
    take_turn(&found);
    Node node = cluster_node(&found, COORDINATOR_ID);
    PGconn *coordinator = admin_connect(&node, "postgres");
    admin_databases(coordinator);
    admin_run(coordinator, "CREATE EXTENSION IF NOT EXISTS damson", NULL);
    admin_hold_catalog(coordinator);
    Resize resize = {cluster_read(found.folder), coordinator};
    int listed = PQntuples(admin_run(coordinator, "SELECT FROM damson.segments", NULL));
    admin_run(coordinator, "COMMIT", NULL);
    if (listed != resize.cluster.segment_count)
        fail("the coordinator has %d segments, but \"%s\" has %d", listed, found.folder,
             resize.cluster.segment_count);
    for (int id = 0; id < listed; id++) {
        Node segment = cluster_node(&resize.cluster, id);
        PQfinish(admin_connect(&segment, "postgres"));
    }
    return resize;
}

static void discard_segment(const Node *segment)
{
    server_stop(segment);
    remove_tree(segment->data_dir);
    remove_tree(segment->log_path);
}

/* Removes the segments that the coordinator does not list, and shares the cores among the rest. */
static void settle(Cluster *cluster, int target)
{
    int lock = cluster_lock(cluster->folder);
    if (!for_each_node(cluster, cluster->segment_count, cluster->node_limit, discard_segment))
        exit(EXIT_FAILURE);
    catalog_discard_dumps(cluster);
    for (int id = COORDINATOR_ID; id < cluster->segment_count; id++) {
        Node node = cluster_node(cluster, id);
        setup_write_settings(&node);
        pid_t pid = server_pid(&node);
        if (pid != 0)
            kill(pid, SIGHUP);
    }
    cluster_set_target(cluster, target);
    close(lock);
}

static void require_room(const Cluster *cluster, int target)
{
    if (cluster->first_port + target > MAX_PORT)
        fail("port %d leaves no room for %d segments: the last port is %d", cluster->first_port,
             target, MAX_PORT);
    for (int id = cluster->segment_count; id < target; id++) {
        Node segment = cluster_node(cluster, id);
        if (path_exists(segment.data_dir))
            fail("\"%s\" is in the way of a new segment", segment.data_dir);
        require_free_port(&segment);
    }
}

static void start_new_segment(const Node *segment)
{
    setup_create_bare(segment);
    server_start(segment);
}

static void add_segments(Resize *resize, int target)
{
    Cluster *cluster = &resize->cluster;
    int first = cluster->segment_count;
    if (first == 0)
        catalog_require_fit(cluster, resize->coordinator);
    require_room(cluster, target);

    printf("Creating %d segment%s.\n", target - first, target - first == 1 ? "" : "s");
    int lock = cluster_lock(cluster->folder);
    cluster_set_target(cluster, target);
    Cluster grown = *cluster;
    grown.segment_count = target;
    if (!for_each_node(&grown, first, target, start_new_segment))
        exit(EXIT_FAILURE);
    close(lock);

    puts("Copying the catalog. DDL waits meanwhile.");
    catalog_copy(&grown, first, resize->coordinator);
    for (int id = first; id < target; id++) {
        Node segment = cluster_node(&grown, id);
        admin_run(resize->coordinator, "SELECT damson._add_segment($1, $2)",
                  WORDS(format("%d", id), node_conninfo(&segment)));
    }
    admin_run(resize->coordinator, "COMMIT", NULL);
    cluster->segment_count = target;
}

static void place_new_tables(PGconn *coordinator, int count)
{
    admin_hold_catalog(coordinator);
    admin_run(coordinator, "SELECT damson._place_new_tables($1)", WORDS(format("%d", count)));
    admin_run(coordinator, "COMMIT", NULL);
}

/* Returns false if it has to be tried again. */
static bool remove_last_segment(Resize *resize)
{
    PGconn *coordinator = resize->coordinator;
    int last = resize->cluster.segment_count - 1;
    admin_hold_catalog(coordinator);
    if (rebalance_tables_left(&resize->cluster, coordinator, last) > 0) {
        admin_run(coordinator, "COMMIT", NULL);
        return false;
    }
    const PGresult *removed =
        admin_try(coordinator, "SELECT damson._remove_segment($1)", WORDS(format("%d", last)));
    if (removed)
        admin_run(coordinator, "COMMIT", NULL);
    return removed && PQgetvalue(removed, 0, 0)[0] == 't';
}

static void finish(Resize *resize)
{
    int count = resize->cluster.segment_count;
    settle(&resize->cluster, NO_TARGET);
    PQfinish(resize->coordinator);
    printf("Damson has %d segment%s.\n", count, count == 1 ? "" : "s");
}

void command_expand(const Options *options)
{
    int target = options->segment_count;
    if (target == NOT_GIVEN)
        fail_usage("\"expand\" needs --segments, the number to have in all");
    Resize resize = begin(options->folder);
    Cluster *cluster = &resize.cluster;
    if (target < cluster->segment_count)
        fail("\"%s\" has %d segments already\n\"damson shrink\" removes the last one.",
             cluster->folder, cluster->segment_count);
    if (cluster->node_limit > cluster->segment_count)
        settle(cluster, cluster->segment_count);
    if (target > cluster->segment_count)
        add_segments(&resize, target);
    settle(cluster, target);
    place_new_tables(resize.coordinator, target);
    rebalance(cluster, resize.coordinator, target);
    finish(&resize);
}

void command_shrink(const Options *options)
{
    Resize resize = begin(options->folder);
    Cluster *cluster = &resize.cluster;
    if (cluster->node_limit > cluster->segment_count) {
        finish(&resize); /* the last segment has left already, or has never joined */
        return;
    }
    if (cluster->segment_count == 0)
        fail("\"%s\" has no segments", cluster->folder);
    int target = cluster->segment_count - 1;
    settle(cluster, target);
    printf("Draining segment %d.\n", target);
    place_new_tables(resize.coordinator, target);
    for (;; admin_wait_for(format("transactions that use segment %d", target))) {
        rebalance(cluster, resize.coordinator, target);
        if (remove_last_segment(&resize))
            break;
    }
    cluster->segment_count = target;
    finish(&resize);
}
