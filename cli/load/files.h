/* files.h: the files of a load, as sources of bytes that move the progress bar. */
#ifndef LOAD_FILES_H
#define LOAD_FILES_H

#include <sys/stat.h>

#include "load/reader/unpack.h"

typedef struct {
    const char *path; /* NULL for standard input */
    const char *name;
    struct stat status;
    int descriptor;
    bool is_copy; /* the descriptor is a temporary copy, and stays open */
} File;

typedef struct {
    File *files;
    int count;
} Files;

/* Fails unless all are there. No path, or "-", means standard input. */
Files files_find(char *const *paths);

/* 0 if one of them is a pipe. */
uint64_t files_total_bytes(Files files);

/* Copies a pipe to a temporary file, so that it can be opened again. */
void file_make_rereadable(File *file);

Source file_open(File *file);
void file_close(File *file);

#endif
