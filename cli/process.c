#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "setup.h"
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
    if (input < 0)
        input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    const char *program = format("%s/%s", setup_program_folder(), words[0]);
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

Program program_start_reading(const Node *node, const char *purpose, int input,
                              const char *const *words)
{
    int log = open(node->log_path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        fail("could not open \"%s\": %s", node->log_path, strerror(errno));
    Program program = {node, purpose, .log = log, .log_start = lseek(log, 0, SEEK_END)};
    pid_t parent = getpid();
    program.pid = fork_or_fail();
    if (program.pid != 0)
        return program;
    prctl(PR_SET_PDEATHSIG, SIGQUIT);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    execute(node, input, log, words);
}

Program program_start(const Node *node, const char *purpose, const char *const *words)
{
    return program_start_reading(node, purpose, -1, words);
}

bool program_has_ended(const Program *program)
{
    siginfo_t child = {.si_pid = 0};
    return waitid(P_PID, program->pid, &child, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           child.si_pid != 0;
}

static _Noreturn void fail_with_log(const Program *program)
{
    fail("could not %s %s; \"%s\" says:\n%s", program->purpose, program->node->name,
         program->node->log_path, log_tail(program->log, program->log_start));
}

void program_require_running(const Program *program)
{
    if (waitpid(program->pid, NULL, WNOHANG) != 0)
        fail_with_log(program);
}

bool program_succeeds(const Program *program)
{
    close(program->log);
    return child_succeeds(program->pid);
}

void program_await(const Program *program)
{
    if (!child_succeeds(program->pid))
        fail_with_log(program);
    close(program->log);
}

void run_for_node(const Node *node, const char *purpose, const char *const *words)
{
    Program program = program_start(node, purpose, words);
    program_await(&program);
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

static void end_own_group(int signal_number)
{
    kill(0, SIGKILL);
}

/* A program's own children, such as the one by which pg_basebackup streams WAL, would not notice
 * its death. As their reaper, the caller can wait until none of them writes any more. */
bool run_as_group(void (*work)(void))
{
    pid_t parent = getpid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t leader = fork_or_fail();
    if (leader == 0) {
        if (setpgid(0, 0) != 0)
            fail("could not start a process group: %s", strerror(errno));
        signal(SIGTERM, end_own_group);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        if (getppid() != parent)
            _exit(EXIT_FAILURE);
        work();
        exit(EXIT_SUCCESS);
    }
    waitid(P_PID, leader, &(siginfo_t){0}, WEXITED | WNOWAIT); /* its number stays taken */
    kill(-leader, SIGKILL);
    bool succeeded = child_succeeds(leader);
    while (waitpid(-leader, NULL, 0) > 0)
        continue;
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    return succeeded;
}
