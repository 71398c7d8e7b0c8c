/* gate.h: lets one session hold up the commits that write to segments, for a moment. */
#ifndef DAMSON_GATE_H
#define DAMSON_GATE_H

/* Before the first PREPARE or a delegated COMMIT. The transaction is inside until its locks go. */
void damson_pass_gate(void);

/* Returns once no commit is inside, and keeps new ones out until damson_open_gate or an error. If
 * some are still inside after `patience_ms`, returns false with the gate open. */
bool damson_close_gate(int patience_ms);
void damson_open_gate(void);

#endif
