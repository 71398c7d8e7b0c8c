#include "setup.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <libpq-fe.h>

#include "owner.h"
#include "process.h"
#include "util.h"

enum {
    CLIENT_CONNECTIONS = 100,
    /* Every client of the coordinator takes one, and so does its background work. */
    SEGMENT_CONNECTIONS = CLIENT_CONNECTIONS + 20,
};

/* The DESTDIR that this program was installed under: empty unless it is staged. */
static const char *stage_root(void)
{
    const char *suffix = INSTALL_BINDIR "/damson";
    const char *self = realpath("/proc/self/exe", NULL);
    if (!self || strlen(self) < strlen(suffix))
        return "";
    int root_length = (int) (strlen(self) - strlen(suffix));
    return strcmp(self + root_length, suffix) == 0 ? format("%.*s", root_length, self) : "";
}

/* A server that cannot be told where else extensions are has been copied into the stage. */
static bool has_staged_server(void)
{
    return stage_root()[0] != '\0' && path_exists(format("%s" PG_BINDIR "/postgres", stage_root()));
}

const char *setup_program_folder(void)
{
    return has_staged_server() ? format("%s" PG_BINDIR, stage_root()) : PG_BINDIR;
}

void setup_require_extension(void)
{
    const char *library = format("%s" PG_PKGLIBDIR "/damson.so", stage_root());
    owner_require_reach(library);
    if (access(library, R_OK) != 0)
        fail("could not read the extension \"%s\": %s\n"
             "Run the damson that \"make install\" or \"make stage\" installs.",
             library, strerror(errno));
}

/* The text as the inside of a quoted value in postgresql.conf. */
static const char *escaped(const char *text)
{
    const char *special = strpbrk(text, "'\\");
    if (!special)
        return text;
    return format("%.*s\\%c%s", (int) (special - text), text, *special, escaped(special + 1));
}

static const char *stage_settings(void)
{
    const char *root = escaped(stage_root());
    if (root[0] == '\0' || has_staged_server())
        return "";
    const char *control = PG_MAJOR >= 18
                              ? format("extension_control_path = '%s" PG_SHAREDIR ":$system'", root)
                              : format("extension_destdir = '%s'", root); /* Debian's addition */
    return format("dynamic_library_path = '%s" PG_PKGLIBDIR ":$libdir'\n%s\n", root, control);
}

void setup_write_settings(const Node *node)
{
    int segment_count = node->cluster->segment_count;
    int threads = usable_cores() / (segment_count > 0 ? segment_count : 1);
    bool is_segment = node->segment_id != COORDINATOR_ID;
    replace_file(
        format("%s/" SETUP_SETTINGS_FILE, node->data_dir),
        format("# Rewritten by \"damson start\". To override a setting, use ALTER SYSTEM.\n"
               "cluster_name = 'damson %s'\n"
               "listen_addresses = '" NODE_HOST "'\n"
               "port = %d\n"
               "unix_socket_directories = ''\n"
               "max_connections = %d\n"
               "max_prepared_transactions = %d\n"
               "max_locks_per_transaction = 512\n"
               "max_worker_processes = 16\n"
               "max_wal_size = 4GB\n"
               "shared_preload_libraries = 'damson'\n"
               "damson.threads = %d\n"
               "damson._local_segments = %d\n"
               "%s",
               node->name, node->port, is_segment ? SEGMENT_CONNECTIONS : CLIENT_CONNECTIONS,
               is_segment ? SEGMENT_CONNECTIONS : 0, threads > 0 ? threads : 1, segment_count,
               stage_settings()));
}

static const char *cluster_file_text(const Node *node)
{
    const Cluster *cluster = node->cluster;
    if (node->segment_id != COORDINATOR_ID)
        return format("version 1\nrole segment %d\ncluster %s\n", node->segment_id, cluster->id);
    const char *text = format("version 1\nrole coordinator\ncluster %s\n", cluster->id);
    for (int id = 0; id < cluster->segment_count; id++) {
        Node segment = cluster_node(cluster, id);
        text = format("%ssegment %d %s\n", text, id, node_conninfo(&segment));
    }
    return text;
}

/* The data directory's own path may be too long for a socket's address. */
static const char *private_url(const Node *node, const char *database)
{
    return format("postgresql://" SUPERUSER ":%s@/%s?host=/proc/self/cwd&port=%d",
                  node->cluster->password, database, node->port);
}

static void create_extension(const Node *node, const char *database)
{
    PGconn *connection = PQconnectdb(private_url(node, database));
    if (PQstatus(connection) != CONNECTION_OK ||
        PQresultStatus(PQexec(connection, "CREATE EXTENSION damson")) != PGRES_COMMAND_OK)
        fail("could not create the extension on %s: %s", node->name, PQerrorMessage(connection));
    PQfinish(connection);
}

/* Single-user mode would give the extension a built-in object's OID, which pg_dump leaves out. So
 * a real server runs, with only a socket in its data directory, where no client finds it. */
static void create_extensions(const Node *node)
{
    if (chdir(node->data_dir) != 0)
        fail("could not enter \"%s\": %s", node->data_dir, strerror(errno));
    Program server = program_start(node, "create the extension on",
                                   WORDS("postgres", "-F", "-h", "", "-k", "."));
    for (const char *url = private_url(node, "postgres"); PQping(url) != PQPING_OK; pause_briefly())
        program_require_running(&server);
    create_extension(node, "template1");
    create_extension(node, "postgres");
    kill(server.pid, SIGINT);
    program_await(&server);
}

void setup_finish(const Node *node)
{
    replace_file(format("%s/damson.cluster", node->data_dir), cluster_file_text(node));
    run_for_node(node, "sync", WORDS("initdb", "--sync-only"));
    unlink(node->log_path);
}

/* The extension comes before the cluster file: without one the node is a lone coordinator, which
 * neither refuses the statement nor passes it on. */
static void make_data_dir(const Node *node, bool with_extension)
{
    run_for_node(node, "create",
                 WORDS("initdb", "--no-sync", "--no-instructions", "--locale=C.UTF-8",
                       "--encoding=UTF8", "--auth=scram-sha-256", "--username", SUPERUSER,
                       "--pwfile", cluster_password_path(node->cluster)));
    append_file(format("%s/postgresql.conf", node->data_dir), SETUP_INCLUDE);
    setup_write_settings(node);
    if (with_extension)
        create_extensions(node);
    setup_finish(node);
}

static void create_node(const Node *node)
{
    make_data_dir(node, true);
}

void setup_create_bare(const Node *segment)
{
    make_data_dir(segment, false);
    replace_file(format("%s/damson.cluster", segment->data_dir),
                 format("%sserver %s\n", cluster_file_text(segment), generate_id()));
}

void setup_discard(const Cluster *unfinished)
{
    for (int id = COORDINATOR_ID; id < unfinished->segment_count; id++) {
        Node node = cluster_node(unfinished, id);
        remove_tree(node.data_dir);
        remove_tree(node.log_path);
    }
}

void setup_create(Cluster *cluster)
{
    cluster_write_layout(cluster);
    cluster_generate_password(cluster);
    if (!for_each_node(cluster, COORDINATOR_ID, cluster->segment_count, create_node))
        exit(EXIT_FAILURE);
    cluster->ready = true;
    cluster_write_layout(cluster);
}
