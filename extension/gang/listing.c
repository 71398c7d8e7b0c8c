/* listing.c: the SQL functions that say where the segments are. */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "catalog/node.h"
#include "gang/dial.h"
#include "gang/inquiry.h"

#define PROBE_PATIENCE_MS 5000

/* Sets the first three columns: the segment's number, and the host and port that it is sought at.
 */
static void describe(int segment, Datum *values, bool *nulls)
{
    DamsonAddress address = damson_parse_address(damson_node_conninfo(segment));
    const char *host = "", *port = "";
    if (address.fault == NULL) {
        int at = damson_first_host(segment, &address);
        host = list_nth(address.hosts, at);
        host = host[0] ? host : list_nth(address.numeric_hosts, at);
        port = list_nth(address.ports, at);
    }
    values[0] = Int32GetDatum(segment);
    values[1] = CStringGetTextDatum(host);
    values[2] = Int32GetDatum(strtol(port, NULL, 10));
    nulls[1] = host[0] == '\0';
    nulls[2] = port[0] == '\0';
}

PG_FUNCTION_INFO_V1(damson_segments);
Datum damson_segments(PG_FUNCTION_ARGS)
{
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
    InitMaterializedSRF(fcinfo, 0);
    for (int id = 0; id < damson_node_segment_count(); id++) {
        Datum values[3];
        bool nulls[3] = {0};
        describe(id, values, nulls);
        tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
    }
    return (Datum) 0;
}

/* For "damson status". The last column says why a segment is down. */
PG_FUNCTION_INFO_V1(damson_probe_segments);
Datum damson_probe_segments(PG_FUNCTION_ARGS)
{
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
    InitMaterializedSRF(fcinfo, 0);
    DamsonInquiry *inquiry =
        damson_inquiry_begin(get_database_name(MyDatabaseId), PROBE_PATIENCE_MS);
    damson_inquiry_connect(inquiry);
    damson_inquiry_ask(inquiry, DAMSON_ALL_SEGMENTS, "SELECT");
    for (int id = 0; id < damson_node_segment_count(); id++) {
        Datum values[4] = {[3] = CStringGetTextDatum(damson_inquiry_fault(inquiry, id))};
        bool nulls[4] = {[3] = damson_inquiry_answer(inquiry, id) != NULL};
        describe(id, values, nulls);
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
