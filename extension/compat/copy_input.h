/* copy_input.h: takes the input of PostgreSQL's running COPY FROM away from it, and gives back what
 * is not wanted. Its state is internal to PostgreSQL, so only this file changes it. */
#ifndef DAMSON_COPY_INPUT_H
#define DAMSON_COPY_INPUT_H

#include "commands/copyfrom_internal.h"

typedef struct {
    CopyFromState state;
    CopySource source;
    const char *unread; /* comes before what the source still has */
    size_t unread_bytes;
    bool has_ended;
} DamsonCopyInput;

/* The COPY FROM that is inserting rows just now, or NULL. */
CopyFromState damson_inserting_copy(void);

/* Whether it has more text or CSV to read, in UTF-8 and with no option but those of the format. */
bool damson_copy_is_plain(CopyFromState state);

/* Whether "Z" names UTC in this session. */
bool damson_z_is_utc(void);

/* Call between two lines. PostgreSQL then asks `callback` for the next. */
void damson_divert_input(DamsonCopyInput *input, CopyFromState state, MemoryContext memory,
                         copy_data_source_cb callback);

/* Fills `room`, unless the input ends. A client's failure counts as the end, so that the errors of
 * the lines before it come first. */
size_t damson_read_input(DamsonCopyInput *input, char *room, size_t room_bytes);

/* The bytes must outlive the input. They are not empty unless it has ended. */
void damson_unread_input(DamsonCopyInput *input, const char *bytes, size_t length);

/* For the callback: serves the unread bytes, and then leaves PostgreSQL with its own source. */
int damson_serve_input(DamsonCopyInput *input, void *room, int room_bytes);

#endif
