/* process.h: running PostgreSQL's programs for nodes. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include <sys/types.h>

#include "cluster.h"

typedef struct {
    const Node *node;
    const char *purpose;
    pid_t pid;
    int log;
    off_t log_start;
} Program;

/* Starts one of PostgreSQL's programs on the node's data directory, with its output in the node's
 * log. It gets SIGQUIT if the caller ends first. `words` ends with NULL. */
Program program_start(const Node *node, const char *purpose, const char *const *words);

/* The same, with the descriptor `input` as its standard input. */
Program program_start_reading(const Node *node, const char *purpose, int input,
                              const char *const *words);

/* It still has to be awaited. */
bool program_has_ended(const Program *program);

/* These fail with "could not <purpose> <node>" and what the log gained: the first if the program
 * has ended, the second unless it ends well. */
void program_require_running(const Program *program);
void program_await(const Program *program);

/* Awaits a program that may fail. */
bool program_succeeds(const Program *program);

/* Starts and awaits. */
void run_for_node(const Node *node, const char *purpose, const char *const *words);

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Calls `work` for the nodes with ids in [first_id, end_id), each in a process of its own, several
 * at once. Returns whether all succeeded; one that fails has said why and stops no other. */
bool for_each_node(const Cluster *cluster, int first_id, int end_id, void (*work)(const Node *));

/* Calls `work` in a process of its own, and returns whether it succeeded. Nothing that it has
 * started outlives it, or the caller. */
bool run_as_group(void (*work)(void));

#endif
