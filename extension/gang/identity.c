/* identity.c: the text is "VERSION CLUSTER SEGMENT SERVER", and begins so in every release. */
#include "postgres.h"

#include <inttypes.h>

#include "utils/guc.h"

#include "gang/envelope.h"
#include "gang/identity.h"
#include "motion/wire.h"

#define VERSION                                                                                    \
    DAMSON_VERSION "/" CppAsString2(DAMSON_ENVELOPE_VERSION) "." CppAsString2(DM_WIRE_VERSION)

char *damson_format_identity(const DamsonIdentity *identity)
{
    return psprintf(VERSION " %llx %d %llx", (unsigned long long) identity->cluster,
                    identity->segment, (unsigned long long) identity->server);
}

const char *damson_read_identity(PGconn *pg, DamsonIdentity *identity)
{
    int major = PQserverVersion(pg) / 10000;
    if (major != PG_MAJORVERSION_NUM)
        return psprintf("It runs PostgreSQL %d, and the coordinator %d.", major,
                        PG_MAJORVERSION_NUM);
    const char *text = PQparameterStatus(pg, DAMSON_IDENTITY);
    if (text == NULL)
        return "It does not have damson in \"shared_preload_libraries\".";
    if (strncmp(text, VERSION " ", strlen(VERSION " ")) != 0 ||
        sscanf(text, "%*s %" SCNx64 " %d %" SCNx64, &identity->cluster, &identity->segment,
               &identity->server) != 3)
        return psprintf("It runs Damson %.*s, and the coordinator " VERSION ".",
                        (int) strcspn(text, " "), text);
    return NULL;
}

const char *damson_compare_identities(const DamsonIdentity *found, const DamsonIdentity *expected)
{
    if (found->cluster == 0 && found->segment < 0)
        return "That server has joined no cluster.";
    if (found->cluster != expected->cluster)
        return "That server belongs to another cluster.";
    if (found->segment < 0)
        return "That server is this cluster's coordinator.";
    if (found->segment != expected->segment)
        return psprintf("That server is segment %d.", found->segment);
    if (found->server != expected->server)
        return "That server has left the cluster, or has not finished joining.";
    return NULL;
}

const char *damson_check_identity(PGconn *pg, int segment)
{
    DamsonIdentity found = {0}, expected = damson_segment_identity(segment);
    const char *fault = damson_read_identity(pg, &found);
    return fault ? fault : damson_compare_identities(&found, &expected);
}

static const char *show_identity(void)
{
    DamsonIdentity identity = damson_node_identity();
    return damson_format_identity(&identity);
}

void damson_announce_identity(void)
{
    static char *unused;
    DefineCustomStringVariable(
        DAMSON_IDENTITY, "Shows which node this server is.", NULL, &unused, "", PGC_INTERNAL,
        GUC_REPORT | GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, NULL, NULL,
        show_identity);
}
