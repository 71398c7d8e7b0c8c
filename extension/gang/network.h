/* network.h: the settings for traffic between hosts, and where a query's interconnect runs.
 *
 * The interconnect takes its addresses from the gang's connections, which are known to work. */
#ifndef DAMSON_NETWORK_H
#define DAMSON_NETWORK_H

#include "libpq-fe.h"

#include "motion/mesh.h"

extern int damson_peer_timeout_ms;

/* On the coordinator, for each of a query's segments, starting with a `mesh` of zeros. */
void damson_extend_mesh(DmMeshConfig *mesh, PGconn *segment);

/* On a segment, in a request. `mesh` has the coordinator's network. */
void damson_join_mesh(DmMeshConfig *mesh);

void damson_define_network_settings(void);

#endif
