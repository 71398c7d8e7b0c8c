/* restore.c: "damson restore". extension/backup/README.md says why it leaves the original alone. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backup/label.h"
#include "backup/settings.h"
#include "backup/verify.h"
#include "commands.h"
#include "connect.h"
#include "owner.h"
#include "process.h"
#include "setup.h"
#include "start.h"
#include "util.h"

enum { COPY_STEP_BYTES = 1 << 30 };

static const char *backup_folder;
static Label label;
static Cluster cluster;
static struct stat owner; /* of the cluster's folder */

static bool copy_bytes(const char *from, const char *to)
{
    int input = open(from, O_RDONLY | O_CLOEXEC);
    int output = input < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t copied = output < 0 ? -1 : 1;
    while (copied > 0)
        copied = sendfile(output, input, NULL, COPY_STEP_BYTES);
    return copied == 0 && close(input) == 0 && close(output) == 0;
}

static int copy_entry(const char *from, const struct stat *status, int kind, struct FTW *walk)
{
    char *to = format("%s%s", cluster.folder, from + strlen(backup_folder));
    if (kind == FTW_DNR || kind == FTW_NS)
        fail("could not read \"%s\"", from);
    if (kind != FTW_D && !S_ISREG(status->st_mode))
        fail("the backup is damaged: \"%s\" is neither a file nor a folder", from);
    if (!(kind == FTW_D ? mkdir(to, 0700) == 0 : copy_bytes(from, to)) ||
        (geteuid() == 0 && chown(to, owner.st_uid, owner.st_gid) != 0))
        fail("could not copy \"%s\" to \"%s\": %s", from, to, strerror(errno));
    free(to);
    return 0;
}

static void copy_node(const Node *node)
{
    const char *from = format("%s/%s", backup_folder, node->name);
    if (nftw(from, copy_entry, 16, FTW_PHYS) != 0)
        fail("could not read \"%s\": %s", from, strerror(errno));
}

/* PostgreSQL wants links there. */
static void move_tablespaces_out(const Node *node)
{
    const char *links = format("%s/pg_tblspc", node->data_dir);
    struct dirent **entries;
    int count = scandir(links, &entries, NULL, NULL);
    if (count < 0)
        fail("could not read \"%s\": %s", links, strerror(errno));
    for (int at = 0; at < count; at++) {
        const char *oid = entries[at]->d_name;
        if (oid[0] == '.')
            continue;
        const char *link = format("%s/%s", links, oid);
        const char *place = format("%s.tablespace%s", node->data_dir, oid);
        move_path(link, place);
        if (symlink(place, link) != 0)
            fail("could not create \"%s\": %s", link, strerror(errno));
    }
}

/* A single-user server needs a database, and only this one cannot be dropped by accident. */
#define SINGLE_USER(...)                                                                           \
    WORDS("postgres", "--single", "-F", "-j", "-c", "exit_on_error=on", __VA_ARGS__, "template0")

/* The WAL may hold more prepared transactions at once than the new settings allow. */
static void replay_to_point(const Node *node)
{
    replace_file(format("%s/recovery.signal", node->data_dir), "");
    run_for_node(
        node, "recover",
        SINGLE_USER("-c", "restore_command=exit 1", "-c", "hot_standby=off", "-c",
                    format("recovery_target_name=%s", label.point), "-c",
                    "recovery_target_action=promote", "-c", "recovery_target_timeline=current",
                    "-c", "max_prepared_transactions=4096", "-c", "max_locks_per_transaction=32"));
}

/* Without the extension, a node neither refuses these statements nor passes them on. A subscription
 * would take its changes out of the slot that the original reads. */
static void change_password(const Node *node)
{
    int script = memfd_create("script", MFD_CLOEXEC);
    if (script < 0 ||
        dprintf(script,
                "DO $$BEGIN IF pg_catalog.to_regrole('" SUPERUSER "') IS NULL THEN "
                "CREATE ROLE " SUPERUSER "; END IF; END$$;\n"
                "ALTER ROLE " SUPERUSER " SUPERUSER LOGIN PASSWORD '%s' VALID UNTIL 'infinity';\n"
                "UPDATE pg_catalog.pg_subscription SET subenabled = false;\n",
                cluster.password) < 0 ||
        lseek(script, 0, SEEK_SET) != 0)
        fail("could not make a file in memory: %s", strerror(errno));
    Program server = program_start_reading(
        node, "set the password of", script,
        SINGLE_USER("-c", "shared_preload_libraries=", "-c", "password_encryption=scram-sha-256",
                    "-c", "default_transaction_read_only=off", "-c", "lock_timeout=10s", "-c",
                    "log_statement=none", "-c", "log_min_duration_statement=-1", "-c",
                    "log_min_error_statement=panic"));
    program_await(&server);
    close(script);
}

static void recover_node(const Node *node)
{
    verify_copy(node, label.point);
    unlink(format("%s/backup_manifest", node->data_dir));
    move_tablespaces_out(node);
    settings_adopt(node);
    replay_to_point(node);
    change_password(node);
    setup_finish(node);
}

static void (*node_work)(const Node *);

static void work_on_all(void)
{
    if (!for_each_node(&cluster, COORDINATOR_ID, cluster.segment_count, node_work))
        exit(EXIT_FAILURE);
}

static void on_all_nodes(void (*work)(const Node *))
{
    node_work = work;
    if (run_as_group(work_on_all))
        return;
    empty_folder(cluster.folder);
    fail("nothing was restored from \"%s\"", backup_folder);
}

/* Only root may be able to read the backup, and root must not write where another user can. */
static void copy_backup(void)
{
    owner_claim_folder(cluster.folder);
    if (stat(cluster.folder, &owner) != 0 || (geteuid() == 0 && chown(cluster.folder, 0, 0) != 0))
        fail("could not take \"%s\": %s", cluster.folder, strerror(errno));
    on_all_nodes(copy_node);
    owner_claim_folder(cluster.folder);
}

void command_restore(const Options *options)
{
    refuse_url(options->second_folder);
    backup_folder = realpath(options->folder, NULL);
    if (!backup_folder)
        fail("\"%s\" is not a Damson backup: %s", options->folder, strerror(errno));
    label = label_read(backup_folder);
    setup_require_extension();

    const char *folder = start_make_folder(options->second_folder);
    int lock = cluster_lock(folder);
    if (!cluster_folder_is_unused(folder))
        fail("\"%s\" is not empty, and a restore overwrites nothing\nName a new or empty folder.",
             folder);
    if (strstr(folder, format("%s/", backup_folder)) == folder)
        fail("\"%s\" lies in the backup", folder);
    cluster = start_plan_cluster(folder, options, label.segment_count);
    copy_backup();
    owner_become(folder);
    cluster_generate_password(&cluster);
    on_all_nodes(recover_node);
    cluster.ready = true;
    cluster_write_layout(&cluster);
    printf("Restored the cluster as of %s.\n", label.time);
    start_nodes(&cluster, options->second_folder);
    close(lock);
}
