/* delegation.h: on the coordinator, keeps a delegated commit in order with what came before it
 * and with what builds on it. Two phases need none of this. */
#ifndef DAMSON_DELEGATION_H
#define DAMSON_DELEGATION_H

void damson_reserve_delegation(void);

/* Invariant 23. Before a commit is delegated, and after the coordinator's own record of it. */
void damson_secure_past(void);
void damson_excuse_last_commit(void);

/* Invariant 11. Waits for those that a segment's reply lists. For DamsonIsolation. */
void damson_await_delegated(const char *news, size_t bytes);

/* The same for those that a segment can no longer list, in its new epoch. */
void damson_await_forgotten_delegates(int segment);

#endif
