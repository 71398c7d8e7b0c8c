/* commands.h: what each subcommand does. Each returns only if it succeeded. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include <stdbool.h>

enum { NOT_GIVEN = -1 };

typedef struct {
    const char *folder;
    int segment_count; /* or NOT_GIVEN */
    int first_port;    /* or NOT_GIVEN */
    bool json;
    char **rest; /* the folder and the words after it, for commands that pass them on */
} Options;

void command_start(const Options *options);
void command_stop(const Options *options);
void command_status(const Options *options);
void command_url(const Options *options);
void command_psql(const Options *options);

#endif
