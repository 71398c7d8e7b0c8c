/* commands.h: what each subcommand does. Each returns only if it succeeded. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include <stdbool.h>

#include "cluster.h"
#include "load/options.h"

enum { NOT_GIVEN = -1 };

typedef struct {
    const char *folder; /* or a URL, for a command that only needs a connection */
    const char *second_folder;
    int segment_count; /* or NOT_GIVEN */
    int first_port;    /* or NOT_GIVEN */
    bool json;
    char **rest; /* the folder and the words after it, for commands that pass them on */
    LoadOptions load;
} Options;

void command_start(const Options *options);
void command_stop(const Options *options);
void command_expand(const Options *options);
void command_shrink(const Options *options);
void command_readdress(const Options *options);
void command_status(const Options *options);
void command_url(const Options *options);
void command_psql(const Options *options);
void command_load(const Options *options);
void command_jobs(const Options *options);
void command_backup(const Options *options);
void command_restore(const Options *options);

#endif
