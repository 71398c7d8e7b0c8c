/* txn.h: where the server's hooks call into distributed transactions. See README.md. */
#ifndef DAMSON_TXN_H
#define DAMSON_TXN_H

#include "executor/execdesc.h"
#include "nodes/nodes.h"

/* Call before any other transaction callback is registered: the first to register runs last, so
 * the others can still send requests just before a commit. */
void damson_txn_init(void);

void damson_txn_before_query(QueryDesc *query);
void damson_txn_before_utility(const Node *statement);

#endif
