/* util.h: messages, strings and small files. The command is short-lived and has one thread, so
 * strings are never freed and every failure ends the process. */
#ifndef CLI_UTIL_H
#define CLI_UTIL_H

#include <stdbool.h>

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

enum { EXIT_USAGE = 2 };

PRINTF_LIKE _Noreturn void fail(const char *template, ...);
PRINTF_LIKE _Noreturn void fail_usage(const char *template, ...);
PRINTF_LIKE char *format(const char *template, ...);

/* False unless `text` is all digits and within the bounds. */
bool parse_int(const char *text, int min, int max, int *value);

/* Takes the option "NAME VALUE" or "NAME=VALUE", leaving *word at the last word that it used. */
bool take_value(char ***word, const char *name, const char **value);

bool path_exists(const char *path);

/* The first few kilobytes of a file, or NULL with errno set. The caller may free it. */
char *read_head(const char *path);

/* Atomic and durable. Only the owner can read the file. */
void replace_file(const char *path, const char *text);

void append_file(const char *path, const char *text);
void move_path(const char *from, const char *to);
void remove_tree(const char *path);

/* Removes what this command has put in a folder that was unused. */
void empty_folder(const char *path);

int usable_cores(void);
double now_seconds(void);
void pause_briefly(void);

#endif
