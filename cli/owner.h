/* owner.h: which user the servers run as. PostgreSQL refuses root, so root hands a new cluster to
 * the user "postgres", and acts on an existing one as whoever owns its folder. */
#ifndef CLI_OWNER_H
#define CLI_OWNER_H

/* Makes an unused folder private to the user that will run the servers. */
void owner_claim_folder(const char *folder);

/* Gives up root for good. */
void owner_become(const char *folder);

/* Fails, naming the folder in the way, unless the effective user can get to `path`. */
void owner_require_reach(const char *path);

#endif
