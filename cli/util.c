#include "util.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { HEAD_BYTES = 4096 };

static char *format_list(const char *template, va_list arguments)
{
    char *text;
    if (vasprintf(&text, template, arguments) < 0) {
        fputs("damson: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return text;
}

void fail(const char *template, ...)
{
    va_list arguments;
    va_start(arguments, template);
    fprintf(stderr, "damson: %s\n", format_list(template, arguments));
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void fail_usage(const char *template, ...)
{
    va_list arguments;
    va_start(arguments, template);
    fprintf(stderr, "damson: %s\nTry \"damson --help\".\n", format_list(template, arguments));
    va_end(arguments);
    exit(EXIT_USAGE);
}

char *format(const char *template, ...)
{
    va_list arguments;
    va_start(arguments, template);
    char *text = format_list(template, arguments);
    va_end(arguments);
    return text;
}

bool parse_int(const char *text, int min, int max, int *value)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (!isdigit((unsigned char) text[0]) || *end != '\0' || number < min || number > max)
        return false;
    *value = (int) number;
    return true;
}

bool take_value(char ***word, const char *name, const char **value)
{
    size_t length = strlen(name);
    const char *given = **word;
    if (strncmp(given, name, length) != 0 || (given[length] != '\0' && given[length] != '='))
        return false;
    *value = given[length] == '=' ? given + length + 1 : *++*word;
    if (!*value)
        fail_usage("%s needs a value", name);
    return true;
}

bool path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

char *read_head(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    char head[HEAD_BYTES];
    ssize_t length = read(file, head, sizeof head);
    close(file);
    return length < 0 ? NULL : format("%.*s", (int) length, head);
}

static void write_durably(const char *path, int flags, const char *text)
{
    int file = open(path, O_WRONLY | O_CLOEXEC | flags, 0600);
    if (file < 0 || dprintf(file, "%s", text) < 0 || fsync(file) != 0 || close(file) != 0)
        fail("could not write \"%s\": %s", path, strerror(errno));
}

void move_path(const char *from, const char *to)
{
    if (rename(from, to) != 0)
        fail("could not rename \"%s\": %s", from, strerror(errno));
}

void replace_file(const char *path, const char *text)
{
    char *draft = format("%s.new", path);
    write_durably(draft, O_CREAT | O_TRUNC, text);
    move_path(draft, path);
    int folder = open(dirname(draft), O_RDONLY | O_CLOEXEC);
    if (folder < 0 || fsync(folder) != 0)
        fail("could not sync the folder of \"%s\": %s", path, strerror(errno));
    close(folder);
    free(draft);
}

void append_file(const char *path, const char *text)
{
    write_durably(path, O_APPEND, text);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    return remove(path);
}

void remove_tree(const char *path)
{
    if (path_exists(path) && nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0)
        fail("could not remove \"%s\": %s", path, strerror(errno));
}

void empty_folder(const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, NULL);
    for (int at = 0; at < count; at++)
        if (entries[at]->d_name[0] != '.' && strcmp(entries[at]->d_name, "lost+found") != 0)
            remove_tree(format("%s/%s", path, entries[at]->d_name));
}

/* The cores that a container's CPU quota pays for, or 0 if there is no quota. */
static int quota_cores(void)
{
    char *limit = read_head("/sys/fs/cgroup/cpu.max");
    if (!limit)
        return 0;
    char *end;
    long quota_us = strtol(limit, &end, 10);
    long period_us = strtol(end, NULL, 10);
    free(limit);
    return period_us > 0 ? (int) ((quota_us + period_us - 1) / period_us) : 0;
}

int usable_cores(void)
{
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                    ? CPU_COUNT(&allowed)
                    : (int) sysconf(_SC_NPROCESSORS_ONLN);
    int quota = quota_cores();
    return quota > 0 && quota < cores ? quota : cores;
}

double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double) now.tv_sec + (double) now.tv_nsec / 1e9;
}

void pause_briefly(void)
{
    usleep(20000);
}
