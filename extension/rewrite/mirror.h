/* mirror.h: a writer applies its own changes to the shadow as it commits. See README.md. */
#ifndef DAMSON_REWRITE_MIRROR_H
#define DAMSON_REWRITE_MIRROR_H

/* Call after damson_table_init, so that this comes before the other callbacks of a commit. */
void damson_mirror_commits(void);

#endif
