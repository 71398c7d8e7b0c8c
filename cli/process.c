#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util.h"

enum { LOG_TAIL_BYTES = 2000, NODES_PER_CORE = 4 };

static pid_t fork_or_fail(void)
{
    fflush(NULL);
    pid_t child = fork();
    if (child < 0)
        fail("could not start a process: %s", strerror(errno));
    return child;
}

static bool child_succeeds(pid_t child)
{
    int status;
    if (waitpid(child, &status, 0) < 0)
        fail("could not wait for a process: %s", strerror(errno));
    return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

static int pipe_holding(const char *input)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0 || dprintf(ends[1], "%s", input) < 0)
        fail("could not fill a pipe: %s", strerror(errno));
    close(ends[1]);
    return ends[0];
}

static const char *log_tail(int log, off_t start)
{
    off_t end = lseek(log, 0, SEEK_END);
    if (end - start > LOG_TAIL_BYTES)
        start = end - LOG_TAIL_BYTES;
    char tail[LOG_TAIL_BYTES];
    ssize_t length = pread(log, tail, sizeof tail, start);
    return format("%.*s", length < 0 ? 0 : (int) length, tail);
}

/* pg_ctl and initdb put their arguments through a shell, so the data directory travels in the
 * environment, and other paths are relative to the cluster's folder. */
static _Noreturn void execute(const Node *node, int input, int log, const char *const *words)
{
    const char *program = format("%s/%s", PG_BINDIR, words[0]);
    if (dup2(input, STDIN_FILENO) >= 0 && dup2(log, STDOUT_FILENO) >= 0 &&
        dup2(log, STDERR_FILENO) >= 0 && chdir(node->cluster->folder) == 0 &&
        setenv("PGDATA", node->data_dir, 1) == 0) {
        /* The programs find each other through argv[0]. */
        size_t count = 1;
        while (words[count])
            count++;
        const char **arguments = calloc(count + 1, sizeof *arguments);
        if (!arguments)
            fail("out of memory");
        memcpy(arguments, words, count * sizeof *arguments);
        arguments[0] = program;
        execv(program, (char *const *) arguments);
    }
    fail("could not run \"%s\": %s", program, strerror(errno));
}

void run_for_node(const Node *node, const char *purpose, const char *input,
                  const char *const *words)
{
    int log = open(node->log_path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        fail("could not open \"%s\": %s", node->log_path, strerror(errno));
    off_t start = lseek(log, 0, SEEK_END);
    int source = pipe_holding(input);
    pid_t child = fork_or_fail();
    if (child == 0)
        execute(node, source, log, words);
    close(source);
    if (!child_succeeds(child))
        fail("could not %s %s; \"%s\" says:\n%s", purpose, node->name, node->log_path,
             log_tail(log, start));
    close(log);
}

bool for_each_node(const Cluster *cluster, int first_id, int end_id, void (*work)(const Node *))
{
    int limit = NODES_PER_CORE * usable_cores();
    int running = 0;
    bool succeeded = true;
    for (int id = first_id; id < end_id; id++) {
        if (running == limit) {
            succeeded &= child_succeeds(-1);
            running--;
        }
        if (fork_or_fail() == 0) {
            Node node = cluster_node(cluster, id);
            work(&node);
            exit(EXIT_SUCCESS);
        }
        running++;
    }
    while (running-- > 0)
        succeeded &= child_succeeds(-1);
    return succeeded;
}
