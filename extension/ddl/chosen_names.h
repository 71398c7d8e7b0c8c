/* chosen_names.h: the names that a statement makes up for indexes, sequences and constraints.
 *
 * Each node takes the first that is free. If another transaction frees or takes one between the
 * coordinator's choice and the segments', later statements would miss the object there. */
#ifndef DAMSON_CHOSEN_NAMES_H
#define DAMSON_CHOSEN_NAMES_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

/* On the coordinator. `objects` has an ObjectAddress for each object that it made. */
void damson_put_chosen_names(StringInfo out, const List *objects);

/* On a segment, after the statement. Raises a serialization failure unless it has them all. */
void damson_check_chosen_names(StringInfo in);

#endif
