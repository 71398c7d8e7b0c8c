#include "server.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <libpq-fe.h>

#include "process.h"
#include "setup.h"
#include "util.h"

enum {
    /* Crash recovery and the last checkpoint after a large load can both take minutes. */
    START_WAIT_SECONDS = 3600,
    STOP_WAIT_SECONDS = 600,
    ANSWER_WAIT_SECONDS = 120,
    ORPHAN_GRACE_SECONDS = 3,
    ORPHAN_WAIT_SECONDS = 30,
};

static bool is_live_postgres(pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    char *status = read_head(path);
    bool live = status && strstr(status, " (postgres) ") && !strstr(status, " (postgres) Z");
    free(status);
    return live;
}

typedef enum { WORKS_HERE, WORKS_ELSEWHERE, WORKPLACE_HIDDEN } Workplace;

/* Every process of a server works in its data directory. */
static Workplace workplace(const Node *node, pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/cwd", pid);
    struct stat current, data_dir;
    if (stat(path, &current) != 0)
        return errno == EACCES ? WORKPLACE_HIDDEN : WORKS_ELSEWHERE;
    bool same = stat(node->data_dir, &data_dir) == 0 && current.st_dev == data_dir.st_dev &&
                current.st_ino == data_dir.st_ino;
    return same ? WORKS_HERE : WORKS_ELSEWHERE;
}

static char *pid_file_path(const Node *node)
{
    return format("%s/postmaster.pid", node->data_dir);
}

pid_t server_pid(const Node *node)
{
    char *path = pid_file_path(node);
    char *text = read_head(path);
    pid_t pid = text ? (pid_t) labs(strtol(text, NULL, 10)) : 0; /* negative in single-user mode */
    free(text);
    free(path);
    bool alive = pid > 0 && kill(pid, 0) == 0 && is_live_postgres(pid) &&
                 workplace(node, pid) != WORKS_ELSEWHERE;
    return alive ? pid : 0;
}

static PGPing ping(const Node *node)
{
    char *target =
        format("%s?connect_timeout=2&sslmode=disable&gssencmode=disable", node_url(node));
    PGPing answer = PQping(target);
    free(target);
    return answer;
}

bool server_accepts_connections(const Node *node)
{
    return ping(node) == PQPING_OK;
}

/* Returns how many processes the node has. */
static int signal_processes(const Node *node, int signal_number)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        fail("could not read /proc: %s", strerror(errno));
    int count = 0;
    for (struct dirent *entry; (entry = readdir(processes));) {
        int pid;
        if (parse_int(entry->d_name, 1, INT_MAX, &pid) && workplace(node, pid) == WORKS_HERE &&
            is_live_postgres(pid) && kill(pid, signal_number) == 0)
            count++;
    }
    closedir(processes);
    return count;
}

/* A busy backend outlives a killed postmaster, and no new one starts beside it. The backends get
 * the signals that the postmaster sends after a crash. Only then is the pid file safe to remove,
 * which is needed when its pid is a zombie's or has been reused. */
static void clear_remains(const Node *node)
{
    double start = now_seconds();
    while (
        signal_processes(node, now_seconds() - start < ORPHAN_GRACE_SECONDS ? SIGQUIT : SIGKILL)) {
        if (now_seconds() - start > ORPHAN_WAIT_SECONDS)
            fail("processes of %s's last server do not end", node->name);
        pause_briefly();
    }
    unlink(pid_file_path(node));
}

int port_error(int port)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t) port),
                                  .sin_addr.s_addr = inet_addr(NODE_HOST)};
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return errno;
    int on = 1;
    setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on); /* as PostgreSQL does */
    int error = bind(probe, (struct sockaddr *) &address, sizeof address) == 0 ? 0 : errno;
    close(probe);
    return error;
}

void require_free_port(const Node *node)
{
    int error = port_error(node->port);
    if (error == EADDRINUSE)
        fail("port %d, which %s needs, is already in use", node->port, node->name);
    if (error != 0)
        fail("%s cannot listen on port %d: %s", node->name, node->port, strerror(error));
}

/* A running server may be starting, recovering or on its way down. False if it ends. */
static bool comes_up_by_itself(const Node *node)
{
    double start = now_seconds();
    for (pid_t pid; (pid = server_pid(node)) != 0; pause_briefly()) {
        if (server_accepts_connections(node))
            return true;
        if (now_seconds() - start > ANSWER_WAIT_SECONDS)
            fail("%s is running (pid %d) but does not accept connections; see \"%s\"", node->name,
                 pid, node->log_path);
    }
    return false;
}

/* A process that is being killed has lost its working directory before it closes its sockets. */
static void await_free_port(const Node *node)
{
    double start = now_seconds();
    while (port_error(node->port) == EADDRINUSE && now_seconds() - start < 1)
        pause_briefly();
    require_free_port(node);
}

void server_start(const Node *node)
{
    if (comes_up_by_itself(node))
        return;
    if (!path_exists(format("%s/PG_VERSION", node->data_dir)))
        fail("the data directory of %s, \"%s\", is missing or empty", node->name, node->data_dir);
    /* Without it a coordinator would take its empty shells for the tables. */
    if (!path_exists(format("%s/damson.cluster", node->data_dir)))
        fail("\"%s/damson.cluster\" is missing, so %s would not know its role", node->data_dir,
             node->name);
    clear_remains(node);
    await_free_port(node);
    setup_write_settings(node);
    run_for_node(node, "start",
                 WORDS("pg_ctl", "start", "--silent", format("--timeout=%d", START_WAIT_SECONDS),
                       "--log", format("%s.log", node->name)));
}

/* A fast shutdown between a backend's crash and the redo never ends: the postmaster waits for a
 * checkpointer that it has not told to stop. An immediate one loses nothing during recovery. */
static int stop_signal(const Node *node)
{
    const char *status = read_head(pid_file_path(node));
    bool is_recovering = status && !strstr(status, "\nstopping") && node->cluster->password &&
                         ping(node) == PQPING_REJECT;
    return is_recovering ? SIGQUIT : SIGINT;
}

/* This is pg_ctl's fast shutdown, except that a server which dies meanwhile counts as stopped. */
void server_stop(const Node *node)
{
    pid_t pid = server_pid(node);
    if (pid != 0 && kill(pid, stop_signal(node)) != 0 && errno != ESRCH)
        fail("could not signal %s (pid %d): %s", node->name, pid, strerror(errno));
    double start = now_seconds();
    while (pid != 0 && is_live_postgres(pid)) {
        if (now_seconds() - start > STOP_WAIT_SECONDS)
            fail("%s (pid %d) does not stop; see \"%s\"", node->name, pid, node->log_path);
        pause_briefly();
    }
    clear_remains(node);
}
