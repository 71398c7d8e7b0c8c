/* catalog_copy.h: gives new segments the coordinator's roles and databases, without rows. */
#ifndef CLI_CATALOG_COPY_H
#define CLI_CATALOG_COPY_H

#include <libpq-fe.h>

#include "cluster.h"

/* Fails, naming them, if there are objects that cannot be in a cluster that has segments. */
void catalog_require_fit(const Cluster *cluster, PGconn *coordinator);

/* The segments from `first_new` on are running, and as initdb made them. Returns with the catalog
 * held still, in a transaction on `coordinator`. */
void catalog_copy(const Cluster *grown, int first_new, PGconn *coordinator);

/* Removes the files that an interrupted copy left. */
void catalog_discard_dumps(const Cluster *cluster);

#endif
