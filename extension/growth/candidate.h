/* candidate.h: the coordinator's examination of a server that is to become a segment.
 *
 * Failure:   a server that is unfit raises an error that says why, and is left as it was.
 * Ownership: its connections go with the current memory context. */
#ifndef DAMSON_CANDIDATE_H
#define DAMSON_CANDIDATE_H

#include "catalog/node.h"

typedef struct DamsonCandidate DamsonCandidate;

/* Connects, and checks the versions. */
DamsonCandidate *damson_meet_candidate(const char *conninfo);
DamsonIdentity damson_candidate_identity(const DamsonCandidate *candidate);

/* Its settings must fit, and it must hold nothing that a copy of the catalog would destroy. */
void damson_examine_candidate(DamsonCandidate *candidate);

/* For a join without that copy: it and this server must both be as initdb left them. */
void damson_require_same_catalog(DamsonCandidate *candidate);

/* Gives it the role, and returns its new identity. The cluster does not list it yet. */
DamsonIdentity damson_enroll_candidate(DamsonCandidate *candidate, int segment);

/* For a check of the caller's own. `hint` may be NULL. */
_Noreturn void damson_refuse_candidate(const DamsonCandidate *candidate, const char *reason,
                                       const char *hint);

#endif
