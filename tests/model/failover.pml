/* A commit in two phases when every node has a standby, in the style of commit.pml.
 *
 * A primary shows its state before its standby has it, as after a cancelled wait or a restart.
 * Each standby may be promoted once. */

mtype = { none, preparing, committing, done, writing, prepared, committed, aborted,
          acknowledged, failed };

byte without;

/* The coordinator. */
mtype session = preparing, told = none;
bool has_answered[2], row, standby_row, has_failed_over;

/* The segments. */
mtype part[2] = writing, standby_part[2] = writing;
bool is_promoted[2];

#define may_commit (row && (standby_row || without == 18))
#define is_settled(p) (part[p] != prepared && (standby_part[p] != prepared || without == 20))

#define PART_RULES(p) \
    :: d_step { part[p] == writing -> part[p] = prepared } \
    :: d_step { part[p] == writing -> part[p] = aborted } \
    :: d_step { standby_part[p] != part[p] -> standby_part[p] = part[p] } \
    :: d_step { session == preparing && !has_answered[p] && part[p] == prepared && \
                (standby_part[p] == prepared || without == 19) -> has_answered[p] = true } \
    :: d_step { part[p] == prepared && may_commit -> part[p] = committed } \
    :: d_step { part[p] == prepared && session == done && !row -> part[p] = aborted } \
    :: d_step { !is_promoted[p] -> is_promoted[p] = true; \
        part[p] = (standby_part[p] == writing -> aborted : standby_part[p]) }

active proctype cluster() {
    c_code { now.without = atoi(getenv("WITHOUT")); };
    do
    PART_RULES(0)
    PART_RULES(1)
    :: d_step { session == preparing -> session = done; told = failed }
    :: d_step { session == preparing && has_answered[0] && has_answered[1] ->
        row = true; session = committing }
    :: d_step { session == committing ->
        session = done; told = (standby_row -> acknowledged : none) }
    :: d_step { standby_row != row -> standby_row = row }
    :: d_step { row && session == done && is_settled(0) && is_settled(1) -> row = false }
    :: d_step { !has_failed_over -> has_failed_over = true; row = standby_row; session = done }
    :: else -> break
    od;

    assert(part[0] == part[1] && part[0] != prepared && !row);
    assert(told != acknowledged || part[0] == committed);
    assert(told != failed || part[0] == aborted)
}
