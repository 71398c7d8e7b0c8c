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
#include "connect.h"
#include "owner.h"
#include "process.h"
#include "rebalance.h"
#include "remote.h"
#include "server.h"
#include "setup.h"
#include "util.h"

typedef struct {
    Cluster cluster;
    PGconn *coordinator;
    int listed; /* segments, those outside the folder included */
} Resize;

/* This lock is not the folder's, since "damson start" must work while tables move. Unlike the turn
 * on the coordinator, it outlasts a restart of that. */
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

/* The second word of what the coordinator says of itself. */
static const char *cluster_id(PGconn *coordinator)
{
    char id[17];
    if (sscanf(admin_identity(coordinator), "%*s %16s", id) != 1)
        fail("the coordinator has not loaded this version of Damson");
    return format("%s", id);
}

static Resize begin(const char *path)
{
    Cluster found = open_finished_cluster(path);
    owner_become(found.folder);
    setup_require_extension();
    take_turn(&found);
    Node node = cluster_node(&found, COORDINATOR_ID);
    PGconn *coordinator = admin_connect(&node, "postgres");
    admin_take_turn(coordinator);
    int listed = admin_count_segments(coordinator);
    Resize resize = {cluster_read(found.folder), coordinator, listed};
    resize.cluster.id = cluster_id(coordinator);
    if (listed < resize.cluster.segment_count)
        fail("the coordinator has %d segments, but \"%s\" has %d", listed, found.folder,
             resize.cluster.segment_count);
    for (int id = 0; id < resize.cluster.segment_count; id++) {
        Node segment = cluster_node(&resize.cluster, id);
        PQfinish(admin_connect(&segment, "postgres"));
    }
    return resize;
}

static Remote as_remote(const Resize *resize)
{
    Node node = cluster_node(&resize->cluster, COORDINATOR_ID);
    if (resize->cluster.target != NO_TARGET)
        fail("a change of \"%s\" to %d segments has not finished\nRun it again first.",
             resize->cluster.folder, resize->cluster.target);
    return (Remote){node_conninfo(&node), resize->coordinator};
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

static void finish(Resize *resize)
{
    int count = resize->cluster.segment_count;
    settle(&resize->cluster, NO_TARGET);
    PQfinish(resize->coordinator);
    printf("Damson has %d segment%s.\n", count, count == 1 ? "" : "s");
}

static void expand_elsewhere(const Remote *remote, const Options *options)
{
    int count = admin_count_segments(remote->coordinator);
    if (options->segment_count != NOT_GIVEN && options->segment_count != count)
        fail("the cluster has %d segments, and damson cannot create one for it\n"
             "Give the addresses of the servers that are to join.",
             count);
    remote_expand(remote, options->rest + 1);
}

void command_expand(const Options *options)
{
    int target = options->segment_count;
    if ((target == NOT_GIVEN) == (options->rest[1] == NULL))
        fail_usage("\"expand\" needs --segments, the number to have in all, or else addresses");
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (is_url(options->folder)) {
        Remote remote = remote_open(options->folder);
        expand_elsewhere(&remote, options);
        return;
    }
    Resize resize = begin(options->folder);
    if (target == NOT_GIVEN || resize.listed > resize.cluster.segment_count) {
        Remote remote = as_remote(&resize);
        expand_elsewhere(&remote, options);
        return;
    }
    Cluster *cluster = &resize.cluster;
    if (target < cluster->segment_count)
        fail("\"%s\" has %d segments already\n\"damson shrink\" removes the last one.",
             cluster->folder, cluster->segment_count);
    if (cluster->node_limit > cluster->segment_count)
        settle(cluster, cluster->segment_count);
    if (target > cluster->segment_count)
        add_segments(&resize, target);
    settle(cluster, target);
    rebalance(cluster, resize.coordinator, target);
    finish(&resize);
}

void command_shrink(const Options *options)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (is_url(options->folder)) {
        Remote remote = remote_open(options->folder);
        remote_shrink(&remote);
        return;
    }
    Resize resize = begin(options->folder);
    if (resize.listed > resize.cluster.segment_count) {
        Remote remote = as_remote(&resize);
        remote_shrink(&remote);
        return;
    }
    Cluster *cluster = &resize.cluster;
    if (cluster->node_limit > cluster->segment_count) {
        finish(&resize); /* the last segment has left already, or has never joined */
        return;
    }
    if (cluster->segment_count == 0)
        fail("\"%s\" has no segments", cluster->folder);
    int target = cluster->segment_count - 1;
    settle(cluster, target);
    rebalance_and_remove(cluster, resize.coordinator);
    cluster->segment_count = target;
    finish(&resize);
}
