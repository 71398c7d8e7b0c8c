/* key_file.h: reads a small file of "key value" lines in a fixed order, the version first. A line
 * that is missing or out of range ends the process. */
#ifndef CLI_KEY_FILE_H
#define CLI_KEY_FILE_H

#include <stdbool.h>

typedef struct {
    const char *path;
    char *rest; /* the lines that have not been taken */
} KeyFile;

/* The file `name` is what makes the folder a Damson `kind`, such as "backup". */
KeyFile key_file_open(const char *folder, const char *name, const char *kind, int version);

const char *key_file_text(KeyFile *file, const char *key);
int key_file_number(KeyFile *file, const char *key, int min, int max);
bool key_file_has_more(const KeyFile *file);

#endif
