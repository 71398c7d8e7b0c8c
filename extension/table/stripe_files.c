#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "access/xloginsert.h"
#include "access/xlogutils.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/standby.h"

#include "base/homes.h"
#include "catalog/wal.h"
#include "compat/calls.h"
#include "table/stripe_files.h"
#include "wal/stripe_record.h"

#define ROOT_FOLDER "damson"
#define FILE_SUFFIX ".stripe"

#define WRITE_RECORD_BYTES ((size_t) 8 << 20)
#define REMOVE_RECORD_IDS 65536

static void folder_path(char path[MAXPGPATH], Oid database)
{
    (void) snprintf(path, MAXPGPATH, ROOT_FOLDER "/%u", database);
}

static void file_path(char path[MAXPGPATH], Oid database, uint64 id)
{
    (void) snprintf(path, MAXPGPATH, ROOT_FOLDER "/%u/%016llx" FILE_SUFFIX, database,
                    (unsigned long long) id);
}

char *damson_stripe_path(uint64 id)
{
    char path[MAXPGPATH];
    file_path(path, MyDatabaseId, id);
    return pstrdup(path);
}

int damson_open_stripe_file(const char *path, bool may_be_gone)
{
    int descriptor = OpenTransientFile(path, O_RDONLY | PG_BINARY);
    if (descriptor < 0 && !(may_be_gone && errno == ENOENT))
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not open stripe file \"%s\": %m", path));
    return descriptor;
}

static void make_folder(const char *path)
{
    if (MakePGDirectory(path) != 0 && errno != EEXIST)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not create directory \"%s\": %m", path));
}

static int open_for_writing(const char *path, Oid database, int flags)
{
    flags |= O_WRONLY | O_CREAT | PG_BINARY;
    int descriptor = OpenTransientFile(path, flags);
    if (descriptor < 0 && errno == ENOENT) {
        char folder[MAXPGPATH];
        folder_path(folder, database);
        make_folder(ROOT_FOLDER);
        make_folder(folder);
        descriptor = OpenTransientFile(path, flags);
    }
    if (descriptor < 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not create file \"%s\": %m", path));
    return descriptor;
}

/* Whoever made the folders may not have synced them yet, so each process does, once. */
static void sync_folders(Oid database)
{
    static Oid synced_database = InvalidOid;
    char folder[MAXPGPATH];
    folder_path(folder, database);
    fsync_fname(folder, true);
    if (database != synced_database || RecoveryInProgress()) {
        fsync_fname(ROOT_FOLDER, true);
        fsync_fname(".", true);
        synced_database = database;
    }
}

static void write_part(const DmRecordHead *where, int flags, const char *data, size_t bytes,
                       bool sync)
{
    char path[MAXPGPATH];
    file_path(path, where->database, where->id);
    int descriptor = open_for_writing(path, where->database, flags);
    for (size_t done = 0; done < bytes;) {
        dm_begin_placing_stripe(where->id);
        errno = ENOSPC; /* the cause, if nothing is written and none is given */
        ssize_t written =
            pg_pwrite(descriptor, data + done, bytes - done, (off_t) (where->offset + done));
        dm_end_placing();
        if (written <= 0 && errno != EINTR)
            ereport(ERROR, errcode_for_file_access(),
                    errmsg("could not write to file \"%s\": %m", path));
        done += Max(written, 0);
    }
    if (sync && pg_fsync(descriptor) != 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not fsync file \"%s\": %m", path));
    if (CloseTransientFile(descriptor) != 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not close file \"%s\": %m", path));
    if (sync && where->offset == 0)
        sync_folders(where->database);
}

static XLogRecPtr log_record(uint8 kind, DmRecordHead record, const void *tail, size_t tail_bytes)
{
    XLogBeginInsert();
    XLogRegisterData((char *) &record, sizeof record);
    if (tail_bytes > 0)
        XLogRegisterData((char *) tail, (int) tail_bytes);
    return XLogInsert(DAMSON_RESOURCE_MANAGER, kind);
}

uint64 damson_new_stripe_id(void)
{
    return log_record(DAMSON_WAL_NEW_ID, (DmRecordHead){.database = MyDatabaseId}, NULL, 0);
}

void damson_write_stripe_file(uint64 id, const char *data, size_t bytes, bool durable)
{
    DmRecordHead record = {.database = MyDatabaseId, .id = id};
    XLogFlush(id);
    write_part(&record, O_EXCL, data, bytes, durable);
    for (; durable && record.offset < bytes; record.offset += WRITE_RECORD_BYTES)
        log_record(DAMSON_WAL_WRITE, record, data + record.offset,
                   Min(bytes - record.offset, WRITE_RECORD_BYTES));
}

static void unlink_files(Oid database, const uint64 *ids, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        char path[MAXPGPATH];
        file_path(path, database, ids[at]);
        if (unlink(path) != 0 && errno != ENOENT)
            ereport(WARNING, errcode_for_file_access(),
                    errmsg("could not remove file \"%s\": %m", path));
    }
}

static void unlink_folder(Oid database)
{
    char path[MAXPGPATH];
    struct stat status;
    folder_path(path, database);
    if (stat(path, &status) == 0)
        (void) rmtree(path, true); /* it warns */
}

void damson_remove_stripe_files(const uint64 *ids, uint32 count)
{
    for (uint32 done = 0; done < count; done += REMOVE_RECORD_IDS) {
        uint32 step = Min(count - done, REMOVE_RECORD_IDS);
        XLogFlush(log_record(DAMSON_WAL_REMOVE, (DmRecordHead){.database = MyDatabaseId},
                             ids + done, step * sizeof *ids));
        unlink_files(MyDatabaseId, ids + done, step);
    }
}

void damson_remove_stripe_folder(Oid database)
{
    XLogFlush(log_record(DAMSON_WAL_REMOVE_FOLDER, (DmRecordHead){.database = database}, NULL, 0));
    unlink_folder(database);
}

void damson_log_conflict(TransactionId deleter)
{
    if (TransactionIdIsValid(deleter))
        log_record(DAMSON_WAL_CONFLICT,
                   (DmRecordHead){.database = MyDatabaseId, .deleter = deleter}, NULL, 0);
}

/* The entries whose names are a number followed by `suffix`. */
static DamsonIds list_numbers(const char *path, int base, const char *suffix)
{
    DamsonIds ids = {.items = palloc(sizeof(uint64))};
    uint32 capacity = 1;
    DIR *folder = AllocateDir(path);
    if (folder == NULL && errno == ENOENT)
        return ids;
    for (struct dirent *entry; (entry = ReadDir(folder, path));) {
        char *rest;
        uint64 number = strtou64(entry->d_name, &rest, base);
        if (rest == entry->d_name || strcmp(rest, suffix) != 0)
            continue;
        if (ids.count == capacity) {
            capacity *= 2;
            ids.items = repalloc(ids.items, capacity * sizeof(uint64));
        }
        ids.items[ids.count++] = number;
    }
    FreeDir(folder);
    return ids;
}

DamsonIds damson_list_stripe_files(Oid database)
{
    char path[MAXPGPATH];
    folder_path(path, database);
    return list_numbers(path, 16, FILE_SUFFIX);
}

DamsonIds damson_list_stripe_folders(void)
{
    return list_numbers(ROOT_FOLDER, 10, "");
}

int64 damson_stripe_folder_bytes(Oid database)
{
    DamsonIds ids = damson_list_stripe_files(database);
    int64 bytes = 0;
    for (uint32 at = 0; at < ids.count; at++) {
        char path[MAXPGPATH];
        struct stat status;
        file_path(path, database, ids.items[at]);
        if (stat(path, &status) == 0)
            bytes += status.st_size;
        else if (errno != ENOENT)
            ereport(ERROR, errcode_for_file_access(),
                    errmsg("could not stat file \"%s\": %m", path));
    }
    return bytes;
}

static uint8 kind_of(XLogReaderState *reader)
{
    return XLogRecGetInfo(reader) & XLR_RMGR_INFO_MASK;
}

static bool decode(XLogReaderState *reader, DmStripeRecord *record)
{
    DmRecordTail tail = kind_of(reader) == DAMSON_WAL_WRITE    ? DM_TAIL_OF_BYTES
                        : kind_of(reader) == DAMSON_WAL_REMOVE ? DM_TAIL_OF_IDS
                                                               : DM_NO_TAIL;
    return dm_stripe_record_read(XLogRecGetData(reader), XLogRecGetDataLen(reader), tail, record);
}

/* A file that is already there is overwritten with the same bytes, never truncated. Flushing moves
 * the minimum recovery point past a removal, or past a file's id, which is then not used again. */
static void redo(XLogReaderState *reader)
{
    DmStripeRecord record;
    if (!decode(reader, &record))
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("invalid Damson WAL record"));
    switch (kind_of(reader)) {
    case DAMSON_WAL_WRITE:
        XLogFlush(record.head.id);
        write_part(&record.head, 0, record.items, record.count, true);
        break;
    case DAMSON_WAL_REMOVE:
        XLogFlush(reader->EndRecPtr);
        unlink_files(record.head.database, record.items, record.count);
        break;
    case DAMSON_WAL_REMOVE_FOLDER:
        XLogFlush(reader->EndRecPtr);
        unlink_folder(record.head.database);
        break;
    case DAMSON_WAL_CONFLICT:
        if (InHotStandby)
            ResolveRecoveryConflictWithSnapshot(record.head.deleter, false,
                                                (RelFileLocator){.dbOid = record.head.database});
        break;
    default: /* a new id only takes up room */
        break;
    }
}

static void describe(StringInfo description, XLogReaderState *reader)
{
    DmStripeRecord record;
    if (!decode(reader, &record))
        return;
    appendStringInfo(description, "database %u", record.head.database);
    if (kind_of(reader) == DAMSON_WAL_WRITE)
        appendStringInfo(description, ", stripe %016llx, offset %llu",
                         (unsigned long long) record.head.id,
                         (unsigned long long) record.head.offset);
}

static void define(DamsonWalKind kind, const char *name)
{
    damson_define_wal_kind(kind, (DamsonWalMethods){name, redo, describe});
}

void damson_register_stripe_wal(void)
{
    define(DAMSON_WAL_NEW_ID, "NEW_ID");
    define(DAMSON_WAL_WRITE, "WRITE");
    define(DAMSON_WAL_REMOVE, "REMOVE");
    define(DAMSON_WAL_REMOVE_FOLDER, "REMOVE_FOLDER");
    define(DAMSON_WAL_CONFLICT, "CONFLICT");
}
