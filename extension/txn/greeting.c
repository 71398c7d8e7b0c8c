#include "postgres.h"

#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "txn/delegation.h"
#include "txn/greeting.h"
#include "txn/segment_facts.h"
#include "txn/view.h"

static char *call_with_view(const char *function, const DamsonView *view)
{
    char *digits = palloc0(2 * damson_view_bytes(view) + 1);
    hex_encode((const char *) view, damson_view_bytes(view), digits);
    return psprintf("SELECT damson.%s(decode('%s', 'hex'))", function, digits);
}

char *damson_catch_up_command(const DamsonView *view)
{
    return call_with_view("_catch_up", view);
}

void damson_share_horizon(DamsonConnection *connection)
{
    damson_connection_send(connection, damson_catch_up_command(damson_latest_view()));
}

void damson_greet_segment(DamsonConnection *connection)
{
    uint64 epoch;
    damson_connection_queue_prepare(connection, DAMSON_ENLIST_STATEMENT,
                                    "SELECT damson._enlist($1, $2)");
    damson_connection_send(connection, call_with_view("_greet", damson_latest_view()));
    damson_connections_wait(&connection, 1);
    if (damson_connection_failed(connection))
        damson_connection_raise(connection);
    if (PQntuples(connection->result) != 1 || PQgetlength(connection->result, 0, 0) != sizeof epoch)
        elog(ERROR, "segment %d sent a malformed greeting", connection->segment);
    memcpy(&epoch, PQgetvalue(connection->result, 0, 0), sizeof epoch);
    epoch = pg_ntoh64(epoch);
    damson_note_epoch(connection->segment, epoch);
    damson_refuse_replaced_server(connection->segment);
    damson_await_forgotten_delegates(connection->segment);
}
