#include "postgres.h"

#include "access/xlog_internal.h"

#include "catalog/format_version.h"
#include "catalog/wal.h"

/* The low four bits of a record's info are PostgreSQL's. */
#define KIND_SHIFT 4

static DamsonWalMethods kinds[1 << (8 - KIND_SHIFT)];

static void redo(XLogReaderState *reader)
{
    const DamsonWalMethods *kind = &kinds[XLogRecGetInfo(reader) >> KIND_SHIFT];
    if (kind->redo == NULL)
        ereport(FATAL, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("a Damson WAL record is of unknown kind %u", XLogRecGetInfo(reader)),
                errhint(DAMSON_FORMAT_HINT));
    kind->redo(reader);
}

static void describe(StringInfo description, XLogReaderState *reader)
{
    const DamsonWalMethods *kind = &kinds[XLogRecGetInfo(reader) >> KIND_SHIFT];
    if (kind->describe)
        kind->describe(description, reader);
}

static const char *identify(uint8 info)
{
    return kinds[info >> KIND_SHIFT].name;
}

void damson_define_wal_kind(DamsonWalKind kind, DamsonWalMethods methods)
{
    static RmgrData manager = {
        .rm_name = "damson", .rm_redo = redo, .rm_desc = describe, .rm_identify = identify};
    if (!RmgrIdExists(DAMSON_RESOURCE_MANAGER))
        RegisterCustomRmgr(DAMSON_RESOURCE_MANAGER, &manager);
    kinds[kind >> KIND_SHIFT] = methods;
}
