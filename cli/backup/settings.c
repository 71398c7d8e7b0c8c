#include "backup/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "process.h"
#include "setup.h"
#include "util.h"

#define ACCESS_RULES                                                                               \
    "host all         all " NODE_HOST "/32 scram-sha-256\n"                                        \
    "host replication all " NODE_HOST "/32 scram-sha-256\n"

static bool belongs_to_original(const char *line)
{
    const char *const *prefixes =
        WORDS("include", "data_directory", "hba_file", "ident_file", "external_pid_file",
              "log_directory", "cluster_name", "listen_addresses", "port", "unix_socket_", "ssl",
              "archive_", "restore_command", "recovery_", "primary_", "promote_trigger_file",
              "synchronous_standby_names", "synchronized_standby_slots");
    line += strspn(line, " \t");
    while (*prefixes && strncasecmp(line, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes != NULL;
}

/* The file need not exist: Debian keeps a server's configuration outside its data directory. */
static void filter_file(const Node *node, const char *name, const char *addition)
{
    const char *path = format("%s/%s", node->data_dir, name);
    char *text, *line = NULL;
    size_t text_bytes, capacity = 0;
    FILE *old = fopen(path, "re");
    if (!old && errno != ENOENT)
        fail("could not read \"%s\": %s", path, strerror(errno));
    FILE *new = open_memstream(&text, &text_bytes);
    if (!new)
        fail("out of memory");
    while (old && getline(&line, &capacity, old) > 0)
        fprintf(new, "%s%.*s\n", belongs_to_original(line) ? "# Before the restore: " : "",
                (int) strcspn(line, "\n"), line);
    if (old && (ferror(old) || fclose(old) != 0))
        fail("could not read \"%s\": %s", path, strerror(errno));
    if (fputs(addition, new) < 0 || fclose(new) != 0)
        fail("out of memory");
    replace_file(path, text);
    free(text);
    free(line);
}

void settings_adopt(const Node *node)
{
    filter_file(node, "postgresql.conf", SETUP_INCLUDE);
    filter_file(node, "postgresql.auto.conf", "");
    replace_file(format("%s/pg_hba.conf", node->data_dir), ACCESS_RULES);
    replace_file(format("%s/pg_ident.conf", node->data_dir), "");
    setup_write_settings(node);
}
