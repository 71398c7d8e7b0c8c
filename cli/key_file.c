#include "key_file.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "util.h"

KeyFile key_file_open(const char *folder, const char *name, const char *kind, int version)
{
    KeyFile file = {.path = format("%s/%s", folder, name)};
    file.rest = read_head(file.path);
    if (!file.rest && (errno == ENOENT || errno == ENOTDIR))
        fail("\"%s\" is not a Damson %s: it has no %s", folder, kind, name);
    if (!file.rest)
        fail("could not read \"%s\": %s", file.path, strerror(errno));

    int found = key_file_number(&file, "version", 1, INT_MAX);
    if (found != version)
        fail("\"%s\" has format version %d, but this damson reads version %d", folder, found,
             version);
    return file;
}

const char *key_file_text(KeyFile *file, const char *key)
{
    const char *line = strsep(&file->rest, "\n");
    size_t length = strlen(key);
    if (!line || strncmp(line, key, length) != 0 || line[length] != ' ')
        fail("\"%s\" is damaged: its \"%s\" line is missing", file->path, key);
    return line + length + 1;
}

int key_file_number(KeyFile *file, const char *key, int min, int max)
{
    int value;
    if (!parse_int(key_file_text(file, key), min, max, &value))
        fail("\"%s\" is damaged: its \"%s\" is not valid", file->path, key);
    return value;
}

bool key_file_has_more(const KeyFile *file)
{
    return file->rest && file->rest[0] != '\0';
}
