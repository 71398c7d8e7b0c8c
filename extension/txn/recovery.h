/* recovery.h: finishes the prepared transactions that a crash or a lost connection left behind. */
#ifndef DAMSON_RECOVERY_H
#define DAMSON_RECOVERY_H

#include "gang/connection.h"

/* For a new connection. Commits or rolls back each of the database's prepared transactions on that
 * segment whose outcome is known. */
void damson_recover_segment(DamsonConnection *connection);

/* Whether a command failed because another session had finished the prepared transaction. */
bool damson_prepared_is_gone(const DamsonConnection *connection);

#endif
