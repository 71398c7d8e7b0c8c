/* stripe_files.h: the files under $PGDATA/damson/<database>/, and their WAL records.
 *
 * 1. A stripe's id is a position in the WAL that was flushed before the file was made, so no crash
 *    hands it out again.
 * 2. A file is written, synced, then logged. A checkpoint or base backup that starts after the log
 *    record thus has the file; one that starts before replays the record. Redo syncs too.
 * 3. A removal is logged and flushed before the file goes, and so is the commit that allowed it. */
#ifndef DAMSON_STRIPE_FILES_H
#define DAMSON_STRIPE_FILES_H

typedef struct {
    uint64 *items;
    uint32 count;
} DamsonIds;

void damson_register_stripe_wal(void);

uint64 damson_new_stripe_id(void);

/* In the current database, relative to the data directory. palloc'd. */
char *damson_stripe_path(uint64 id);

/* A file that is not `durable` is neither synced nor logged. */
void damson_write_stripe_file(uint64 id, const char *data, size_t bytes, bool durable);

/* For reading. The descriptor is closed by CloseTransientFile, or by an abort. It is -1 if the file
 * `may_be_gone` and is. */
int damson_open_stripe_file(const char *path, bool may_be_gone);

/* These only warn if a file cannot go, so they may run once a transaction's fate is sealed. */
void damson_remove_stripe_files(const uint64 *ids, uint32 count);
void damson_remove_stripe_folder(Oid database);

/* Has standbys end the queries that cannot see this transaction, unless it is invalid. */
void damson_log_conflict(TransactionId deleter);

/* What is on disk, palloc'd and in no order. */
DamsonIds damson_list_stripe_files(Oid database);
DamsonIds damson_list_stripe_folders(void);

int64 damson_stripe_folder_bytes(Oid database);

#endif
