/* greeting.h: tells a segment the coordinator's run and horizon, and learns its epoch. welcome.c
 * is the other end. */
#ifndef DAMSON_GREETING_H
#define DAMSON_GREETING_H

#include "gang/connection.h"
#include "txn/messages.h"

/* For DamsonIsolation. */
void damson_greet_segment(DamsonConnection *connection);

/* A statement that greets a segment, gives it the view, and returns whether its map has entries. */
char *damson_catch_up_command(const DamsonView *view);

/* Sends that statement, so that a VACUUM that follows it can remove all that is dead by now. */
void damson_share_horizon(DamsonConnection *connection);

#endif
