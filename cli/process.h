/* process.h: running PostgreSQL's programs for nodes. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include "cluster.h"

/* Runs one of PostgreSQL's programs on the node's data directory, with `input` (at most a few
 * kilobytes) on its standard input and its output in the node's log. If it fails, so does the
 * caller, with "could not <purpose> <node>" and what the log gained. `words` ends with NULL. */
void run_for_node(const Node *node, const char *purpose, const char *input,
                  const char *const *words);

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Calls `work` for the nodes with ids in [first_id, end_id), each in a process of its own, several
 * at once. Returns whether all succeeded; one that fails has said why and stops no other. */
bool for_each_node(const Cluster *cluster, int first_id, int end_id, void (*work)(const Node *));

#endif
