#include "load/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "load/report.h"

static File find_file(const char *path)
{
    bool is_input = !path || strcmp(path, "-") == 0;
    File file = {.path = is_input ? NULL : path, .name = is_input ? "standard input" : path};
    if (is_input ? fstat(STDIN_FILENO, &file.status) != 0
                 : stat(path, &file.status) != 0 || access(path, R_OK) != 0)
        fail_load("could not read \"%s\": %s", file.name, strerror(errno));
    if (S_ISDIR(file.status.st_mode))
        fail_load("\"%s\" is a folder\nName the files in it.", file.name);
    return file;
}

Files files_find(char *const *paths)
{
    Files found = {.count = 1};
    if (!paths[0] && isatty(STDIN_FILENO))
        fail_usage("\"load\" needs a file, or \"-\" for standard input");
    while (paths[0] && paths[found.count])
        found.count++;
    found.files = allocate((size_t) found.count, sizeof(File));
    for (int at = 0, inputs = 0; at < found.count; at++) {
        found.files[at] = find_file(paths[at]);
        if (!found.files[at].path && ++inputs > 1)
            fail_usage("standard input can be read only once");
    }
    return found;
}

uint64_t files_total_bytes(Files files)
{
    uint64_t bytes = 0;
    for (int at = 0; at < files.count; at++) {
        if (!S_ISREG(files.files[at].status.st_mode))
            return 0;
        bytes += (uint64_t) files.files[at].status.st_size;
    }
    return bytes;
}

static ssize_t read_file(void *context, char *into, size_t capacity)
{
    const File *file = context;
    ssize_t bytes = TEMP_FAILURE_RETRY(read(file->descriptor, into, capacity));
    if (bytes >= 0)
        progress_add((uint64_t) bytes);
    return bytes;
}

Source file_open(File *file)
{
    if (file->is_copy)
        lseek(file->descriptor, 0, SEEK_SET);
    else
        file->descriptor = file->path ? open(file->path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
    if (file->descriptor < 0)
        fail_load("could not read \"%s\": %s", file->name, strerror(errno));
    return (Source){read_file, file};
}

void file_close(File *file)
{
    if (file->path && !file->is_copy)
        close(file->descriptor);
}

static bool write_all(int descriptor, Span bytes)
{
    while (bytes.length > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(descriptor, bytes.data, bytes.length));
        if (written < 0)
            return false;
        bytes = span_from(bytes, (size_t) written);
    }
    return true;
}

void file_make_rereadable(File *file)
{
    if (file->path && S_ISREG(file->status.st_mode))
        return;
    const char *folder = getenv("TMPDIR");
    if (!folder || folder[0] == '\0')
        folder = "/var/tmp";
    char *path = format("%s/damson-load-XXXXXX", folder);
    int copy = mkostemp(path, O_CLOEXEC);
    bool is_copied = copy >= 0 && unlink(path) == 0;
    file_open(file);
    char block[64 * 1024];
    for (ssize_t bytes; is_copied && (bytes = read_file(file, block, sizeof block)) != 0;) {
        if (bytes < 0)
            fail_load("could not read \"%s\": %s", file->name, strerror(errno));
        is_copied = write_all(copy, (Span){block, (size_t) bytes});
    }
    if (!is_copied || fstat(copy, &file->status) != 0)
        fail_load("could not keep a copy of %s in \"%s\": %s\nTMPDIR names another folder.",
                  file->name, folder, strerror(errno));
    file_close(file);
    file->descriptor = copy;
    file->is_copy = true;
}
