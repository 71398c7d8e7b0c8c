/* Commit, recovery and snapshots, as extension/txn/README.md describes them.
 *
 * Two transactions update one row on segment A, in either order. BOTH also writes on segment B and
 * commits in two phases. LONE delegates its commit. A reader visits A, B and A again with one view.
 * Commands may be late or lost, and the coordinator and A may each crash once. Only A forgets
 * entries and moves rows, which keeps the search short.
 *
 * Each rule below is one indivisible step, and any rule whose guard holds may come next. The
 * environment's WITHOUT names an invariant whose safeguard is taken out, or is 0. */

#define BOTH 0
#define LONE 1
#define BOTH_A 0 /* the parts; those on A have their transaction's number */
#define LONE_A 1
#define BOTH_B 2
#define owner(p) (p % 2)
#define on_a(p) (p != BOTH_B)

mtype = { none, replied, working, preparing, committing, delegating, done,
          writing, prepared, committed, aborted, prepare, commit, acknowledged, failed };

byte without;

/* The coordinator. */
mtype session[2] = none, told[2] = none;
bool finished[2], forgotten[2], row, row_is_flushed, fence, has_crashed;

/* The segments. A part is `baked` once pruning or a mover has made it visible to every snapshot. */
mtype part[3] = none, command[3] = none;
bool mapped[3], baked[3], built_on_other[2], a_fence, a_has_crashed;

/* Recovery. */
byte recovery_step;
bool recovery_commits;

/* The reader. */
byte visit, reader_step;
bool has_view, reader_is_done, view_finished[2], view_fence, was_acknowledged[2];
bool local_sees[3], has_seen[2], saw[2];

#define is_running(p) (part[p] == writing || part[p] == prepared)
#define visits(p) (on_a(p) == (visit != 1))
#define must_wait(p) (visits(p) && mapped[p] && view_finished[owner(p)] && is_running(p))
#define is_hidden(p) (mapped[p] && !view_finished[owner(p)] && without != 10)
#define sees(p) (baked[p] || (local_sees[p] && !is_hidden(p)))
#define hides_forgotten(t) (forgotten[t] && finished[t] && !view_finished[t])
#define forgotten_delegate_runs (forgotten[LONE] && !finished[LONE])

inline end_session(t, outcome) {
    finished[t] = true;
    session[t] = done;
    told[t] = outcome
}

inline lose_connection(p) {
    command[p] = none;
    if
    :: part[p] == writing -> part[p] = aborted
    :: else
    fi
}

inline observe(p) {
    if
    :: visits(p) ->
        assert(!has_seen[owner(p)] || saw[owner(p)] == sees(p)); /* atomic and repeatable */
        assert(sees(p) || !was_acknowledged[owner(p)]);
        assert(!sees(p) || told[owner(p)] != failed);
        has_seen[owner(p)] = true;
        saw[owner(p)] = sees(p)
    :: else
    fi
}

inline drop_view() {
    has_view = false; view_fence = false; visit = 0; reader_step = 0;
    view_finished[0] = false; was_acknowledged[0] = false; has_seen[0] = false; saw[0] = false;
    view_finished[1] = false; was_acknowledged[1] = false; has_seen[1] = false; saw[1] = false;
    local_sees[0] = false; local_sees[1] = false; local_sees[2] = false
}

#define WRITE_RULES(t) \
    :: d_step { session[t] == none && !is_running(1 - t) -> \
        built_on_other[t] = (part[1 - t] == committed); \
        part[t] = writing; \
        part[BOTH_B] = (t == BOTH -> writing : part[BOTH_B]); \
        session[t] = replied } \
    :: d_step { session[t] == replied && \
                (!built_on_other[t] || t == LONE || finished[LONE] || without == 11) -> \
        session[t] = working } \
    :: d_step { session[t] == working || session[t] == preparing -> end_session(t, failed) }

#define PART_RULES(p) \
    :: d_step { part[p] == writing && command[p] != none && !mapped[p] -> \
        if \
        :: p == LONE_A && a_fence && without != 15 -> part[p] = aborted \
        :: else -> mapped[p] = (without != 8) \
        fi } \
    :: d_step { part[p] == writing && command[p] == prepare && (mapped[p] || without == 8) -> \
        part[p] = prepared; command[p] = none } \
    :: d_step { command[p] == commit && (part[p] == prepared || (p == LONE_A && \
                part[p] == writing && mapped[p])) -> \
        part[p] = committed; command[p] = none } \
    :: d_step { part[p] == writing || command[p] != none -> lose_connection(p) } \
    :: d_step { on_a(p) && mapped[p] && finished[owner(p)] && !is_running(p) && \
                (!has_view || view_finished[owner(p)] || without == 12) -> \
        mapped[p] = false } \
    :: d_step { on_a(p) && part[p] == committed && !baked[p] && (!mapped[p] || without == 13) -> \
        baked[p] = true } \
    :: d_step { recovery_step == 2 && part[p] == prepared -> \
        part[p] = (recovery_commits -> committed : aborted) }

#define any_prepared (part[BOTH_A] == prepared || part[BOTH_B] == prepared)

active proctype cluster() {
    c_code { now.without = atoi(getenv("WITHOUT")); };
    do
    WRITE_RULES(BOTH)
    WRITE_RULES(LONE)
    PART_RULES(BOTH_A)
    PART_RULES(LONE_A)
    PART_RULES(BOTH_B)

    /* Two phases. The wait for the second is bounded, so the answer may come at any time. */
    :: d_step { session[BOTH] == working ->
        command[BOTH_A] = prepare; command[BOTH_B] = prepare; session[BOTH] = preparing }
    :: d_step { session[BOTH] == preparing && part[BOTH_A] == prepared &&
                (part[BOTH_B] == prepared || without == 1) ->
        row = true; row_is_flushed = (without != 2); finished[BOTH] = true;
        command[BOTH_A] = commit; command[BOTH_B] = commit; session[BOTH] = committing }
    :: d_step { session[BOTH] == committing -> end_session(BOTH, acknowledged) }
    :: d_step { row && (!any_prepared || without == 5) -> row = false }

    /* One phase. */
    :: d_step { session[LONE] == working -> command[LONE_A] = commit; session[LONE] = delegating }
    :: d_step { session[LONE] == delegating && part[LONE_A] == committed ->
        end_session(LONE, acknowledged) }
    :: d_step { session[LONE] == delegating && part[LONE_A] == aborted -> end_session(LONE, failed) }
    :: d_step { session[LONE] == delegating ->
        fence = true; end_session(LONE, (without == 7 -> failed : none)) }

    /* Recovery asks whether the transaction has finished, and then reads the row. */
    :: d_step { recovery_step == 0 && any_prepared && (finished[BOTH] || without == 4) ->
        recovery_commits = (without == 4 && row); recovery_step = 1 }
    :: d_step { recovery_step == 1 && finished[BOTH] ->
        recovery_commits = (without == 4 -> recovery_commits : row); recovery_step = 2 }

    /* Crashes. The coordinator's next run fences like a session that gives up. */
    :: d_step { !has_crashed ->
        has_crashed = true; row = row && row_is_flushed;
        fence = fence || session[LONE] == delegating;
        recovery_step = 0; recovery_commits = false;
        if
        :: session[BOTH] != none -> end_session(BOTH, told[BOTH])
        :: else
        fi;
        if
        :: session[LONE] != none -> end_session(LONE, told[LONE])
        :: else
        fi;
        drop_view() }
    :: d_step { !a_has_crashed ->
        a_has_crashed = true; a_fence = false;
        forgotten[BOTH] = (part[BOTH_A] != none); forgotten[LONE] = (part[LONE_A] != none);
        lose_connection(BOTH_A); lose_connection(LONE_A);
        mapped[BOTH_A] = (part[BOTH_A] == prepared); mapped[LONE_A] = false;
        if
        :: reader_step > 0 && visit != 1 -> drop_view(); reader_is_done = true
        :: else
        fi }

    /* The reader: its view, and for each visit the wait, the local snapshot and the hiding. */
    :: d_step { !has_view && !reader_is_done ->
        has_view = true; view_fence = fence;
        view_finished[BOTH] = finished[BOTH]; was_acknowledged[BOTH] = (told[BOTH] == acknowledged);
        view_finished[LONE] = finished[LONE]; was_acknowledged[LONE] = (told[LONE] == acknowledged) }
    :: d_step { has_view && reader_step == 0 && !(visit != 1 && forgotten_delegate_runs) ->
        if
        :: visit != 1 && (hides_forgotten(BOTH) || hides_forgotten(LONE)) && without != 14 ->
            drop_view(); reader_is_done = true
        :: else -> a_fence = a_fence || (visit != 1 && view_fence); reader_step = 1
        fi }
    :: d_step { reader_step == 1 &&
                (!(must_wait(BOTH_A) || must_wait(LONE_A) || must_wait(BOTH_B)) || without == 9) ->
        local_sees[0] = (part[0] == committed); local_sees[1] = (part[1] == committed);
        local_sees[2] = (part[2] == committed); reader_step = 2 }
    :: d_step { reader_step == 2 ->
        observe(BOTH_A); observe(LONE_A); observe(BOTH_B);
        assert(!saw[BOTH] || !built_on_other[BOTH] || saw[LONE]); /* one version of the row */
        assert(!saw[LONE] || !built_on_other[LONE] || saw[BOTH]);
        local_sees[0] = false; local_sees[1] = false; local_sees[2] = false;
        reader_step = 0; visit++;
        if
        :: visit == 3 -> drop_view(); reader_is_done = true
        :: else
        fi }

    :: else -> break
    od;

    /* Nothing more can happen. */
    assert(reader_is_done && session[BOTH] == done && session[LONE] == done);
    assert(!is_running(BOTH_A) && !is_running(BOTH_B) && !is_running(LONE_A));
    assert(part[BOTH_A] == part[BOTH_B]);
    assert(!row && !mapped[BOTH_A] && !mapped[LONE_A]);
    assert(told[BOTH] != acknowledged || part[BOTH_A] == committed);
    assert(told[LONE] != acknowledged || part[LONE_A] == committed);
    assert(told[BOTH] != failed || part[BOTH_A] == aborted);
    assert(told[LONE] != failed || part[LONE_A] == aborted)
}
