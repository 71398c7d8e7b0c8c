/* targets.h: checks that a statement's names cover the same objects on a segment.
 *
 * No lock keeps another transaction from creating an object between the coordinator's run and the
 * replay. It could come earlier in the search path, answer to IF EXISTS, or join ALL ... IN SCHEMA.
 * A target is a string that describes an object alike on all nodes. */
#ifndef DAMSON_TARGETS_H
#define DAMSON_TARGETS_H

#include "nodes/pg_list.h"

/* Before the statement runs. A DROP's targets are noted as it drops them. */
List *damson_find_targets(Node *tree);

/* Adds an object that is about to be dropped, if the statement is a DROP that may name it. */
List *damson_note_dropped_target(List *targets, Node *tree, Oid class_id, Oid object_id);

/* On a segment. Raises unless the coordinator had all that it has `found`. */
void damson_check_targets(const List *found, const List *expected);

/* The same before the statement runs, whose names then stay in the schemas where they were found.
 */
void damson_settle_targets(Node *tree, const List *expected);

#endif
