/* shell.h: the access method of a distributed table on the coordinator, which holds no row.
 *
 * PostgreSQL's executor runs here as it would on a heap, triggers included. Each callback is a
 * request to the segment that the shell TID or the row's key names, which calls the local access
 * method and keeps its own indexes. So rows are waited for, and keys checked, where they are.
 *
 *   shell_wire    the requests            shell_call    sending one
 *   shell_rows    fetch, change, lock     shell_index   scans of a shell's index
 *   shell_keys    their keys, and which segments they can match
 *   shell_serve   the segment's end       shell_twins   finding a row in another copy */
#ifndef DAMSON_SHELL_H
#define DAMSON_SHELL_H

#include "access/tableam.h"

/* For a coordinator. Tables whose rows are here, and the callbacks that touch no row, are
 * left to `local`. */
const TableAmRoutine *damson_shell_routine(const TableAmRoutine *local);

/* Says whether the running statement will be replayed on the segments, which then do its index
 * builds and its checks of existing rows. Returns what was said before. */
bool damson_set_replayed(bool is_replayed);

/* Whether the innermost statement has emptied a table on this node. Returns the setting before. */
bool damson_set_emptied(bool has_emptied);
bool damson_has_emptied(void);

#endif
