#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "access/xloginsert.h"
#include "common/string.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/proc.h"
#include "utils/memutils.h"

#include "catalog/cluster_file.h"
#include "catalog/wal.h"

#define CLUSTER_FILE "damson.cluster"
#define DRAFT_FILE CLUSTER_FILE ".new"

static void (*adopt_replayed)(const char *text);

char *damson_cluster_file_path(void)
{
    return psprintf("%s/" CLUSTER_FILE, DataDir);
}

char *damson_cluster_file_text(void)
{
    const char *path = damson_cluster_file_path();
    FILE *file = AllocateFile(path, "r");
    if (file == NULL && errno == ENOENT)
        return NULL;
    if (file == NULL)
        ereport(FATAL, errcode_for_file_access(), errmsg("could not open file \"%s\": %m", path));
    StringInfoData text;
    initStringInfo(&text);
    while (pg_get_line_append(file, &text, NULL))
        continue;
    if (ferror(file))
        ereport(FATAL, errcode_for_file_access(), errmsg("could not read file \"%s\": %m", path));
    FreeFile(file);
    return text.data;
}

static void write_draft(const char *text)
{
    ssize_t bytes = (ssize_t) strlen(text);
    int file = OpenTransientFilePerm(DRAFT_FILE, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
    errno = file < 0 ? errno : ENOSPC; /* a short write sets none */
    if (file < 0 || write(file, text, bytes) != bytes || pg_fsync(file) != 0 ||
        CloseTransientFile(file) != 0)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not write file \"%s\": %m", DRAFT_FILE));
}

XLogRecPtr damson_replace_cluster_file(const char *text)
{
    write_draft(text);
    START_CRIT_SECTION();
    MyProc->delayChkptFlags |= DELAY_CHKPT_START;
    XLogBeginInsert();
    XLogRegisterData((char *) text, (int) strlen(text));
    XLogRecPtr end = XLogInsert(DAMSON_RESOURCE_MANAGER, DAMSON_WAL_CLUSTER_FILE);
    XLogFlush(end);
    durable_rename(DRAFT_FILE, CLUSTER_FILE, PANIC);
    MyProc->delayChkptFlags &= ~DELAY_CHKPT_START;
    END_CRIT_SECTION();
    return end;
}

/* The flush moves the minimum recovery point past the record. */
static void redo(XLogReaderState *reader)
{
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "Damson cluster file", ALLOCSET_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    const char *text = pnstrdup(XLogRecGetData(reader), XLogRecGetDataLen(reader));
    adopt_replayed(text);
    XLogFlush(reader->EndRecPtr);
    write_draft(text);
    durable_rename(DRAFT_FILE, CLUSTER_FILE, ERROR);
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(memory);
}

void damson_follow_cluster_file(void (*adopt)(const char *text))
{
    adopt_replayed = adopt;
    /* It has no description, since the text may hold passwords. */
    damson_define_wal_kind(DAMSON_WAL_CLUSTER_FILE, (DamsonWalMethods){"CLUSTER_FILE", redo, NULL});
}
