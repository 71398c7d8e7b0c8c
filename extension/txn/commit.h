/* commit.h: ends the coordinator's transactions and savepoints on the segments. See README.md. */
#ifndef DAMSON_COMMIT_H
#define DAMSON_COMMIT_H

/* Call before any other transaction callback is registered: the first to register runs last, so
 * the others can still send requests just before a commit. */
void damson_follow_transactions(void);

#endif
