/* wal.h: Damson's resource manager. Each kind of WAL record is replayed by the file that logs it.
 */
#ifndef DAMSON_WAL_H
#define DAMSON_WAL_H

#include "access/xlogreader.h"
#include "lib/stringinfo.h"

/* The id, the kinds and the records are a stored format. A changed record takes a new kind. */
#define DAMSON_RESOURCE_MANAGER 213

typedef enum {
    DAMSON_WAL_NEW_ID = 0x00,
    DAMSON_WAL_WRITE = 0x10,
    DAMSON_WAL_REMOVE = 0x20,
    DAMSON_WAL_REMOVE_FOLDER = 0x30,
    DAMSON_WAL_CONFLICT = 0x40,
    DAMSON_WAL_CLUSTER_FILE = 0x50
} DamsonWalKind;

typedef struct {
    const char *name;
    void (*redo)(XLogReaderState *reader);
    void (*describe)(StringInfo description, XLogReaderState *reader); /* or NULL */
} DamsonWalMethods;

/* Call while the library loads. */
void damson_define_wal_kind(DamsonWalKind kind, DamsonWalMethods methods);

#endif
