/* commands.c: the subcommands that act on a cluster that exists. */
#include "commands.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "connect.h"
#include "owner.h"
#include "process.h"
#include "server.h"
#include "util.h"

void command_stop(const Options *options)
{
    const char *folder = open_cluster(options->folder).folder;
    owner_become(folder);
    cluster_lock(folder);
    Cluster cluster = cluster_read(folder); /* a start that held the lock may have changed it */

    /* The coordinator first, so that its commits in progress still find the segments. */
    bool stopped = for_each_node(&cluster, COORDINATOR_ID, 0, server_stop);
    stopped &= for_each_node(&cluster, 0, cluster.node_limit, server_stop);
    if (!stopped)
        exit(EXIT_FAILURE);
    puts("Damson is stopped.");
}

void command_url(const Options *options)
{
    Cluster cluster = open_finished_cluster(options->folder);
    Node coordinator = cluster_node(&cluster, COORDINATOR_ID);
    puts(node_url(&coordinator));
}

/* psql runs as the caller, whose files it reads. The environment keeps the password out of the
 * process list, and lets the arguments name another database or user. */
void command_psql(const Options *options)
{
    const char *settings = aim_at(options->folder);
    size_t count = 1;
    while (options->rest[count])
        count++;
    const char **words = calloc(count + 2, sizeof *words);
    if (!words)
        fail("out of memory");
    size_t used = 0;
    words[used++] = PG_BINDIR "/psql";
    if (settings[0] != '\0')
        words[used++] = format("--dbname=%s", settings);
    memcpy(words + used, options->rest + 1, count * sizeof *words);
    execv(words[0], (char *const *) words);
    fail("could not run \"%s\": %s", words[0], strerror(errno));
}
