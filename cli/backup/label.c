#include "backup/label.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "cluster.h"
#include "util.h"

#define LABEL_FILE "damson.backup"

enum { LABEL_VERSION = 1 };

static const char *label_path(const char *folder)
{
    return format("%s/" LABEL_FILE, folder);
}

void label_write_unfinished(const char *folder)
{
    replace_file(label_path(folder), format("version %d\nstate copying\n", LABEL_VERSION));
}

void label_write(const char *folder, const Label *label)
{
    replace_file(
        label_path(folder),
        format("version %d\nstate complete\npostgresql %d\nsegments %d\npoint %s\ntime %s\n",
               LABEL_VERSION, PG_MAJOR, label->segment_count, label->point, label->time));
}

Label label_read(const char *folder)
{
    const char *path = label_path(folder);
    char *rest = read_head(path);
    if (!rest && (errno == ENOENT || errno == ENOTDIR))
        fail("\"%s\" is not a Damson backup: it has no " LABEL_FILE, folder);
    if (!rest)
        fail("could not read \"%s\": %s", path, strerror(errno));

    int version = take_number_field(&rest, path, "version", 1, INT_MAX);
    if (version != LABEL_VERSION)
        fail("\"%s\" has format version %d, but this damson reads version %d", folder, version,
             LABEL_VERSION);
    if (strcmp(take_field(&rest, path, "state"), "complete") != 0)
        fail("\"%s\" is incomplete: \"damson backup\" was interrupted, or is still running",
             folder);
    int major = take_number_field(&rest, path, "postgresql", 1, INT_MAX);
    if (major != PG_MAJOR)
        fail("\"%s\" is a backup of PostgreSQL %d, but this damson runs PostgreSQL %d", folder,
             major, PG_MAJOR);
    Label label = {.segment_count = take_number_field(&rest, path, "segments", 0, MAX_SEGMENTS)};
    label.point = take_field(&rest, path, "point");
    label.time = take_field(&rest, path, "time");

    Node extra = cluster_node(&(Cluster){.folder = folder}, label.segment_count);
    if (path_exists(extra.data_dir))
        fail("\"%s\" is damaged: it does not count %s", path, extra.name);
    return label;
}
