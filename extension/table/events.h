/* events.h: where the server's hooks call into table storage. */
#ifndef DAMSON_TABLE_EVENTS_H
#define DAMSON_TABLE_EVENTS_H

#include "catalog/objectaccess.h"
#include "executor/execdesc.h"

/* Call after the distributed commit has registered its callbacks: later ones run first, and a load
 * must reach the segments before they prepare. */
void damson_table_init(void);

void damson_table_before_query(const QueryDesc *query);
void damson_table_before_triggers(const QueryDesc *query);
void damson_table_after_query(const QueryDesc *query);

/* Calls run(call), which is to execute `statement`. */
void damson_table_around_utility(Node *statement, void (*run)(void *call), void *call);

void damson_table_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id);

#endif
