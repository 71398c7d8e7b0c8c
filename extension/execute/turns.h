/* turns.h: bulk updates and deletes of one table take turns.
 *
 * Two that ran at once would each take some of the rows that they share, and then wait for the
 * other's. A turn has two parts: the engine's, which waits for no row, and the redoing of contested
 * rows, which can last as long as another transaction. The next writer waits out the first part,
 * but the second only for deadlock_timeout, since its own rows may be free. An abort ends a turn.
 */
#ifndef DAMSON_TURNS_H
#define DAMSON_TURNS_H

typedef struct {
    Oid table;
    bool is_taking;
    bool is_redoing;
} DamsonTurn;

/* A transaction that has already written does not queue, as the others may be waiting for it. */
DamsonTurn damson_take_turn(Oid table);
void damson_end_taking(DamsonTurn *turn);
void damson_end_turn(DamsonTurn *turn);

#endif
