/* listing.c: the SQL functions that say where the segments are. */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "catalog/node.h"
#include "gang/dial.h"

PG_FUNCTION_INFO_V1(damson_segments);
Datum damson_segments(PG_FUNCTION_ARGS)
{
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
    InitMaterializedSRF(fcinfo, 0);
    for (int id = 0; id < damson_node_segment_count(); id++) {
        DamsonAddress address = damson_parse_address(damson_node_conninfo(id));
        int at = address.fault ? 0 : damson_first_host(id, &address);
        const char *host = address.fault ? "" : list_nth(address.hosts, at);
        const char *port = address.fault ? "" : list_nth(address.ports, at);
        if (!address.fault && host[0] == '\0')
            host = list_nth(address.numeric_hosts, at);
        Datum values[] = {Int32GetDatum(id), CStringGetTextDatum(host),
                          Int32GetDatum(strtol(port, NULL, 10))};
        bool nulls[] = {false, host[0] == '\0', port[0] == '\0'};
        tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
    }
    return (Datum) 0;
}

/* For "damson backup", whose own connections must verify their peers as the coordinator's do. */
PG_FUNCTION_INFO_V1(damson_segment_conninfo);
Datum damson_segment_conninfo(PG_FUNCTION_ARGS)
{
    int segment = PG_GETARG_INT32(0);
    if (!superuser())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("must be superuser to see how a segment is reached"));
    if (segment < 0 || segment >= damson_node_segment_count())
        PG_RETURN_NULL();
    DamsonAddress address = damson_parse_address(damson_node_conninfo(segment));
    if (address.fault)
        ereport(ERROR, errcode(ERRCODE_CONFIG_FILE_ERROR),
                errmsg("invalid address of segment %d", segment),
                errdetail_internal("%s", address.fault));
    PG_RETURN_TEXT_P(
        cstring_to_text(damson_complete_address(&address, damson_first_host(segment, &address))));
}
