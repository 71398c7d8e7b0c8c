#include "backup/label.h"

#include <limits.h>
#include <string.h>

#include "cluster.h"
#include "key_file.h"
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
    KeyFile file = key_file_open(folder, LABEL_FILE, "backup", LABEL_VERSION);
    if (strcmp(key_file_text(&file, "state"), "complete") != 0)
        fail("\"%s\" is incomplete: \"damson backup\" was interrupted, or is still running",
             folder);
    int major = key_file_number(&file, "postgresql", 1, INT_MAX);
    if (major != PG_MAJOR)
        fail("\"%s\" is a backup of PostgreSQL %d, but this damson runs PostgreSQL %d", folder,
             major, PG_MAJOR);
    Label label = {.segment_count = key_file_number(&file, "segments", 0, MAX_SEGMENTS)};
    label.point = key_file_text(&file, "point");
    label.time = key_file_text(&file, "time");

    Node extra = cluster_node(&(Cluster){.folder = folder}, label.segment_count);
    if (path_exists(extra.data_dir))
        fail("\"%s\" is damaged: it does not count %s", file.path, extra.name);
    return label;
}
