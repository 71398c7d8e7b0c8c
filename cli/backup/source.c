#include "backup/source.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "admin.h"
#include "util.h"

#define PARTIAL ".partial"

enum { WAL_NAME_LENGTH = 24 };

Source source_open(Node copy, PGconn *connection, const char *slot)
{
    int major = PQserverVersion(connection) / 10000;
    if (major != PG_MAJOR)
        fail("%s runs PostgreSQL %d, but this damson copies PostgreSQL %d", copy.name, major,
             PG_MAJOR);
    Source source = {.copy = copy, .connection = connection, .slot = slot};
    admin_run(connection, "SELECT pg_create_physical_replication_slot($1, true, true)",
              WORDS(slot));
    source.tablespaces = admin_run(connection,
                                   "SELECT oid, replace(path, '=', '\\=') "
                                   "FROM pg_tablespace, pg_tablespace_location(oid) path "
                                   "WHERE starts_with(path, '/')",
                                   NULL);
    return source;
}

static bool is_passed_on(const PQconninfoOption *option)
{
    const char *const *others = WORDS("host", "hostaddr", "port", "password", "dbname", "service",
                                      "options", "application_name", "target_session_attrs");
    while (*others && strcmp(*others, option->keyword) != 0)
        others++;
    return !*others && option->val && option->val[0] != '\0';
}

/* The program reaches the very server that has the slot, of however many its string lists. The
 * settings go in a service file in memory, since no variable can carry a key's passphrase. */
static void start_client(Source *source, const char *purpose, const char *const *words)
{
    PGconn *connection = source->connection;
    const char *text = format("[node]\nhost=%s\nport=%s\n", PQhost(connection), PQport(connection));
    if (PQhostaddr(connection)[0] != '\0')
        text = format("%shostaddr=%s\n", text, PQhostaddr(connection));
    for (const PQconninfoOption *option = PQconninfo(connection); option && option->keyword;
         option++)
        if (is_passed_on(option))
            text = format("%s%s=%s\n", text, option->keyword, option->val);
    int service = memfd_create("service", 0);
    if (service < 0 || dprintf(service, "%s", text) < 0)
        fail("could not make a file in memory: %s", strerror(errno));
    setenv("PGSERVICEFILE", format("/proc/self/fd/%d", service), 1);
    setenv("PGSERVICE", "node", 1);
    setenv("PGPASSWORD", PQpass(connection), 1);
    source->program = program_start(&source->copy, purpose, words);
    source->is_running = true;
    close(service);
}

static const char *escape_equals(const char *path)
{
    const char *sign = strchr(path, '=');
    return sign ? format("%.*s\\=%s", (int) (sign - path), path, escape_equals(sign + 1)) : path;
}

static const char *tablespace_folder(const Source *source, const char *oid)
{
    return format("%s.%s", source->copy.data_dir, oid);
}

void source_start_copy(Source *source)
{
    const char *const fixed[] = {"pg_basebackup", "--no-password", "--checkpoint=fast", "--no-slot",
                                 "--no-sync",     "--pgdata",      source->copy.name};
    size_t count = sizeof fixed / sizeof *fixed;
    const char **words = calloc(count + PQntuples(source->tablespaces) + 1, sizeof *words);
    if (!words)
        fail("out of memory");
    memcpy(words, fixed, sizeof fixed);
    for (int row = 0; row < PQntuples(source->tablespaces); row++)
        words[count++] = format(
            "--tablespace-mapping=%s=%s", PQgetvalue(source->tablespaces, row, 1),
            escape_equals(tablespace_folder(source, PQgetvalue(source->tablespaces, row, 0))));
    start_client(source, "copy", words);
    free(words);
}

/* The name of the newest file in the copy's WAL, without any suffix. Empty if there is none. */
static void find_newest_wal(const Source *source, char newest[WAL_NAME_LENGTH + 1])
{
    char *path = format("%s/pg_wal", source->copy.data_dir);
    DIR *folder = opendir(path);
    free(path);
    newest[0] = '\0';
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (strspn(entry->d_name, "0123456789ABCDEF") == WAL_NAME_LENGTH &&
            strcmp(entry->d_name, newest) > 0)
            snprintf(newest, WAL_NAME_LENGTH + 1, "%.*s", WAL_NAME_LENGTH, entry->d_name);
    closedir(folder);
}

static const char *newest_wal_path(const Source *source)
{
    char name[WAL_NAME_LENGTH + 1];
    find_newest_wal(source, name);
    return format("%s/pg_wal/%s", source->copy.data_dir, name);
}

/* pg_basebackup's last file may be only begun. As a partial one, it is fetched again. */
void source_start_wal(Source *source, const char *end_lsn)
{
    const char *newest = newest_wal_path(source);
    move_path(newest, format("%s" PARTIAL, newest));
    start_client(source, "fetch the WAL of",
                 WORDS("pg_receivewal", "--no-password", "--no-loop", "--no-sync", "--endpos",
                       end_lsn, "--directory", format("%s/pg_wal", source->copy.name)));
}

bool source_poll(Source *source)
{
    if (source->is_running && program_has_ended(&source->program)) {
        program_await(&source->program);
        source->is_running = false;
    }
    return source->is_running;
}

/* A file's name holds the upper half of its position, and then its number within that. */
void source_release_wal(const Source *source)
{
    char name[WAL_NAME_LENGTH + 1];
    find_newest_wal(source, name);
    if (name[0] == '\0')
        return;
    PQclear(admin_run(source->connection,
                      "SELECT pg_replication_slot_advance(slot_name, lsn) "
                      "FROM pg_replication_slots, pg_settings, LATERAL (SELECT "
                      "(substr($2, 9, 8) || '/0')::pg_lsn + "
                      "('x' || substr($2, 17, 8))::bit(32)::int * setting::numeric AS lsn) file "
                      "WHERE slot_name = $1 AND name = 'wal_segment_size' AND lsn > restart_lsn",
                      WORDS(source->slot, name)));
}

void source_close(Source *source)
{
    PQfinish(source->connection);
    const char *newest = newest_wal_path(source);
    if (!path_exists(newest))
        move_path(format("%s" PARTIAL, newest), newest);
    for (int row = 0; row < PQntuples(source->tablespaces); row++) {
        const char *oid = PQgetvalue(source->tablespaces, row, 0);
        const char *link = format("%s/pg_tblspc/%s", source->copy.data_dir, oid);
        if (unlink(link) == 0) /* else it was dropped before the copy began */
            move_path(tablespace_folder(source, oid), link);
    }
}
