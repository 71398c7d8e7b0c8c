#include "cluster.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>

#include "key_file.h"
#include "util.h"

#define LAYOUT_FILE "damson.layout"

enum { LAYOUT_VERSION = 1, LINE_BYTES = 2048 };

static const char *layout_path(const char *folder)
{
    return format("%s/" LAYOUT_FILE, folder);
}

bool cluster_exists(const char *folder)
{
    return path_exists(layout_path(folder));
}

bool cluster_folder_is_unused(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        fail("could not read \"%s\": %s", folder, strerror(errno));
    bool unused = true;
    for (struct dirent *entry; unused && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        unused = strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
                 strcmp(name, "lost+found") == 0 || strcmp(name, LAYOUT_FILE ".new") == 0;
    }
    closedir(listing);
    return unused;
}

static const char *read_password(const Cluster *cluster)
{
    const char *path = cluster_password_path(cluster);
    char *password = read_head(path);
    if (!password)
        fail("could not read \"%s\": %s", path, strerror(errno));
    password[strcspn(password, "\n")] = '\0';
    /* It goes unquoted into URLs and connection strings. */
    if (password[0] == '\0' || password[strspn(password, "0123456789abcdef")] != '\0')
        fail("\"%s\" is damaged: it does not hold a generated password", path);
    return password;
}

static const char *listing_path(const Cluster *cluster)
{
    return format("%s/damson.cluster", cluster_node(cluster, COORDINATOR_ID).data_dir);
}

static int count_listed_segments(const Cluster *cluster)
{
    const char *path = listing_path(cluster);
    FILE *file = fopen(path, "re");
    if (!file)
        fail("could not read \"%s\": %s", path, strerror(errno));
    int count = 0;
    for (char line[LINE_BYTES]; fgets(line, sizeof line, file);)
        count += strncmp(line, "segment ", strlen("segment ")) == 0;
    if (ferror(file))
        fail("could not read \"%s\": %s", path, strerror(errno));
    fclose(file);
    return count;
}

/* A folder that is being resized has no other segments. */
int cluster_count_with_remote(const Cluster *cluster)
{
    return cluster->target == NO_TARGET && path_exists(listing_path(cluster))
               ? count_listed_segments(cluster)
               : cluster->segment_count;
}

static void note_target(Cluster *cluster, int target)
{
    cluster->target = target;
    cluster->node_limit = target > cluster->segment_count ? target : cluster->segment_count;
}

Cluster cluster_read(const char *folder)
{
    KeyFile file = key_file_open(folder, LAYOUT_FILE, "cluster", LAYOUT_VERSION);
    const char *state = key_file_text(&file, "state");
    Cluster cluster = {.folder = folder, .ready = strcmp(state, "ready") == 0};
    if (!cluster.ready && strcmp(state, "creating") != 0)
        fail("\"%s\" is damaged: its \"state\" is not valid", file.path);
    cluster.segment_count = key_file_number(&file, "segments", 0, MAX_SEGMENTS);
    cluster.first_port = key_file_number(&file, "port", 1, MAX_PORT - cluster.segment_count);
    bool is_changing = key_file_has_more(&file);
    note_target(&cluster,
                is_changing ? key_file_number(&file, "target", 0, MAX_SEGMENTS) : NO_TARGET);
    if (is_changing)
        cluster.segment_count = count_listed_segments(&cluster);
    if (cluster.ready)
        cluster.password = read_password(&cluster);
    return cluster;
}

void cluster_write_layout(const Cluster *cluster)
{
    replace_file(
        layout_path(cluster->folder),
        format("version %d\nstate %s\nsegments %d\nport %d\n%s", LAYOUT_VERSION,
               cluster->ready ? "ready" : "creating", cluster->segment_count, cluster->first_port,
               cluster->target == NO_TARGET ? "" : format("target %d\n", cluster->target)));
}

void cluster_set_target(Cluster *cluster, int target)
{
    note_target(cluster, target);
    cluster_write_layout(cluster);
}

const char *cluster_password_path(const Cluster *cluster)
{
    return format("%s/password", cluster->folder);
}

const char *generate_id(void)
{
    unsigned long long number;
    if (getrandom(&number, sizeof number, 0) != sizeof number)
        fail("could not generate a random number: %s", strerror(errno));
    return format("%016llx", number);
}

void cluster_generate_password(Cluster *cluster)
{
    cluster->id = generate_id();
    cluster->password = format("%s%s", generate_id(), generate_id());
    replace_file(cluster_password_path(cluster), format("%s\n", cluster->password));
}

int cluster_lock(const char *folder)
{
    int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) != 0)
        fail("could not open \"%s\": %s", folder, strerror(errno));
    return lock;
}

Node cluster_node(const Cluster *cluster, int segment_id)
{
    const char *name =
        segment_id == COORDINATOR_ID ? "coordinator" : format("segment%d", segment_id);
    return (Node){.cluster = cluster,
                  .segment_id = segment_id,
                  .port = cluster->first_port + 1 + segment_id,
                  .name = name,
                  .data_dir = format("%s/%s", cluster->folder, name),
                  .log_path = format("%s/%s.log", cluster->folder, name)};
}

const char *node_url(const Node *node)
{
    return format("postgresql://" SUPERUSER ":%s@" NODE_HOST ":%d/postgres",
                  node->cluster->password, node->port);
}

const char *node_conninfo(const Node *node)
{
    if (node->cluster->conninfos)
        return node->cluster->conninfos[1 + node->segment_id];
    return format("host=" NODE_HOST " port=%d user=" SUPERUSER " password=%s", node->port,
                  node->cluster->password);
}
