/* members.h: the gang's segments, and how far each has followed the coordinator's transaction.
 *
 * A segment joins at its first request. BEGIN, SAVEPOINT and RELEASE travel with a request, so a
 * savepoint costs nothing on a segment that is not used inside it. A plain read at READ COMMITTED
 * needs no BEGIN either, and so no COMMIT. */
#ifndef DAMSON_MEMBERS_H
#define DAMSON_MEMBERS_H

#include "gang/connection.h"

/* The prepared statement that runs a request. */
#define DAMSON_DISPATCH_STATEMENT "dispatch"

typedef struct {
    DamsonConnection connection;
    /* The coordinator's nesting levels that are open on the segment: 0 outside the transaction, 1
     * once it has joined, and one more for each savepoint. Also the level of the last request. */
    int depth;
    bool has_ended_savepoint; /* the one for depth + 1 has yet to be released */
    bool wrote;               /* it has an xid there, or may have */
    bool awaited;             /* its last request's outcome has not been reported */
} DamsonMember;

DamsonMember *damson_member(int segment);

/* Collects the connections of the members that pass `test`, and returns their count. */
int damson_members_where(bool (*test)(const DamsonMember *), DamsonConnection **connections);

bool damson_member_has_joined(const DamsonMember *member);

/* Returns an idle connection, made anew if that loses no transaction. Raises errors. */
DamsonConnection *damson_member_connect(int segment);

/* Queues what brings the segment to the current nesting level, for a request. */
void damson_member_join(DamsonMember *member, bool writes);

/* These never raise. */
void damson_members_commit_subtransaction(int level);
void damson_members_abort_subtransaction(int level);

/* Cancels every running request. */
void damson_members_cancel(void);

/* Ends the transaction on the members with `command`, and does not wait for them. */
void damson_members_leave(const char *command);

/* Takes the member out of the transaction, which the caller ends there. */
void damson_member_detach(DamsonMember *member);

#endif
