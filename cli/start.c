/* start.c: "damson start", which creates a cluster or brings up what is down in one. */
#include "start.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "connect.h"
#include "owner.h"
#include "process.h"
#include "server.h"
#include "setup.h"
#include "util.h"

enum { DEFAULT_PORT = 5500 };

/* The folder that this run made, until the cluster is known to fit in it. */
static const char *tentative_folder;
static pid_t its_maker;

static void remove_tentative_folder(void)
{
    if (tentative_folder && getpid() == its_maker)
        rmdir(tentative_folder);
}

const char *start_make_folder(const char *path)
{
    mode_t mask = umask(022); /* the servers' user must get through the parents */
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
        mkdir(format("%.*s", (int) (slash - path), path), 0755);
    umask(mask);
    if (mkdir(path, 0700) == 0) {
        tentative_folder = path;
        its_maker = getpid();
        atexit(remove_tentative_folder);
    } else if (errno != EEXIST) {
        fail("could not create \"%s\": %s", path, strerror(errno));
    }
    const char *folder = realpath(path, NULL);
    if (!folder)
        fail("could not open \"%s\": %s", path, strerror(errno));
    return folder;
}

static int find_free_ports(int count)
{
    int first = DEFAULT_PORT;
    for (int port = first; port <= MAX_PORT; port++) {
        if (port_error(port) != 0)
            first = port + 1;
        else if (port - first + 1 == count)
            return first;
    }
    fail("there are no %d free ports in a row", count);
}

Cluster start_plan_cluster(const char *folder, const Options *options, int default_segment_count)
{
    Cluster cluster = {.folder = folder,
                       .segment_count = options->segment_count,
                       .target = NO_TARGET,
                       .first_port = options->first_port};
    if (cluster.segment_count == NOT_GIVEN)
        cluster.segment_count = default_segment_count;
    if (cluster.first_port == NOT_GIVEN)
        cluster.first_port = find_free_ports(cluster.segment_count + 1);
    if (cluster.first_port + cluster.segment_count > MAX_PORT)
        fail_usage("--port %d leaves no room for %d segments: the last port is %d",
                   cluster.first_port, cluster.segment_count, MAX_PORT);
    for (int id = COORDINATOR_ID; id < cluster.segment_count; id++) {
        Node node = cluster_node(&cluster, id);
        require_free_port(&node);
    }
    return cluster;
}

/* The programs that write the nodes inherit the lock: if this process is killed, the next attempt
 * must wait for them before it removes their work. */
static void create_holding(int lock, Cluster *cluster)
{
    fcntl(lock, F_SETFD, 0);
    setup_create(cluster);
    fcntl(lock, F_SETFD, FD_CLOEXEC);
}

static Cluster create_cluster(const char *folder, const Options *options, int lock)
{
    if (!cluster_folder_is_unused(folder))
        fail("\"%s\" is not a Damson cluster, and is not empty\n"
             "Name a new or empty folder to create one.",
             folder);
    Cluster cluster = start_plan_cluster(folder, options, 0);
    owner_claim_folder(folder);
    tentative_folder = NULL;
    owner_become(folder);
    setup_require_extension();
    create_holding(lock, &cluster);
    return cluster;
}

static void require_agreement(const Cluster *cluster, const Options *options)
{
    if (options->segment_count != NOT_GIVEN && options->segment_count != cluster->segment_count)
        fail("\"%s\" has --segments %d, which \"start\" cannot change to %d\n"
             "Use \"damson expand\" or \"damson shrink\".",
             cluster->folder, cluster->segment_count, options->segment_count);
    if (options->first_port != NOT_GIVEN && options->first_port != cluster->first_port)
        fail("\"%s\" was created with --port %d, which cannot change to %d", cluster->folder,
             cluster->first_port, options->first_port);
}

static Cluster reopen_cluster(const char *folder, const Options *options, int lock)
{
    tentative_folder = NULL;
    owner_become(folder);
    setup_require_extension();
    Cluster found = cluster_read(folder);
    if (found.ready) {
        require_agreement(&found, options);
        return found;
    }
    Options resumed = *options;
    if (resumed.first_port == NOT_GIVEN)
        resumed.first_port = found.first_port;
    Cluster cluster = start_plan_cluster(folder, &resumed, found.segment_count);
    setup_discard(&found);
    create_holding(lock, &cluster);
    return cluster;
}

void start_nodes(const Cluster *cluster, const char *path)
{
    /* Segments first, so that the coordinator's first client finds them. */
    bool started = for_each_node(cluster, 0, cluster->segment_count, server_start);
    started &= for_each_node(cluster, COORDINATOR_ID, 0, server_start);
    if (!started)
        exit(EXIT_FAILURE);
    printf("Damson is running on port %d with %d segment%s. Connect with: damson psql %s\n",
           cluster->first_port, cluster->segment_count, cluster->segment_count == 1 ? "" : "s",
           path);
    if (cluster->target != NO_TARGET)
        printf("A change to %d segment%s has not finished. If it was interrupted, run it again.\n",
               cluster->target, cluster->target == 1 ? "" : "s");
}

void command_start(const Options *options)
{
    refuse_url(options->folder);
    const char *folder = start_make_folder(options->folder);
    int lock = cluster_lock(folder);
    Cluster cluster = cluster_exists(folder) ? reopen_cluster(folder, options, lock)
                                             : create_cluster(folder, options, lock);
    start_nodes(&cluster, options->folder);
}
