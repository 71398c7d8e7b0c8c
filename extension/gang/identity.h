/* identity.h: which node a server is, as it tells each client that connects.
 *
 * The coordinator reads that before it sends anything. So an address that leads to the wrong server
 * gives an error, and never that server's rows. */
#ifndef DAMSON_IDENTITY_H
#define DAMSON_IDENTITY_H

#include "libpq-fe.h"

#include "catalog/node.h"

/* The parameter that carries it. */
#define DAMSON_IDENTITY "damson._node"

/* These return what is wrong, as a sentence, or NULL. The first checks only the versions. */
const char *damson_read_identity(PGconn *pg, DamsonIdentity *identity);
const char *damson_check_identity(PGconn *pg, int segment);

/* Why a server is not `expected`, or NULL. */
const char *damson_compare_identities(const DamsonIdentity *found, const DamsonIdentity *expected);

char *damson_format_identity(const DamsonIdentity *identity);

void damson_announce_identity(void);

#endif
