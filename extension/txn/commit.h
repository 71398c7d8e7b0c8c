/* commit.h: ends the coordinator's transactions and savepoints on the segments. */
#ifndef DAMSON_COMMIT_H
#define DAMSON_COMMIT_H

void damson_follow_transactions(void);

#endif
