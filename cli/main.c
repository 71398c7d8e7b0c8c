/* main.c: the damson command's arguments. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cluster.h"
#include "commands.h"
#include "connect.h"
#include "util.h"

static const char usage[] =
    "damson creates, runs and changes Damson clusters.\n"
    "\n"
    "Usage:\n"
    "  damson start DIR [--segments N] [--port P]\n"
    "                              create the cluster, or start whatever is down\n"
    "  damson stop DIR             stop every node\n"
    "  damson expand DIR --segments N\n"
    "                              grow to N segments, while the cluster is in use\n"
    "  damson expand DIR ADDRESS...\n"
    "                              add segments whose servers run elsewhere\n"
    "  damson shrink DIR           drain the last segment, and remove it\n"
    "  damson readdress DIR SEGMENT ADDRESS\n"
    "                              say where a segment has moved\n"
    "  damson status DIR [--json]  list the nodes\n"
    "  damson url DIR              print the coordinator's URL, password included\n"
    "  damson psql DIR [ARGS]      run psql on the coordinator\n"
    "  damson load DIR TABLE [FILE...] [OPTIONS]\n"
    "                              load CSV or TSV files, or standard input, in one transaction\n"
    "  damson jobs DIR             list the schema changes, with their progress\n"
    "  damson backup DIR BACKUP    copy all nodes as of one moment, while writes go on\n"
    "  damson restore BACKUP DIR [--port P]\n"
    "                              make a new cluster from a backup, and start it\n"
    "  damson --help | --version\n"
    "\n"
    "A command that only needs a connection takes a postgresql:// URL in place of DIR.\n"
    "An ADDRESS is a connection string, such as \"host=db2 user=postgres passfile=...\".\n"
    "\n"
    "Options of a new cluster:\n"
    "  --segments N  how many segments; with 0, the default, the coordinator holds the data\n"
    "  --port P      the coordinator's port, with the segments on the next ones\n"
    "                (default: the first free ones from 5500)\n"
    "\n"
    "Options of load:\n"
    "  --create            make the table from the files, and print its definition\n"
    "  --encoding NAME     the files' encoding, such as WIN1252 (default: UTF8)\n"
    "  --delimiter C       the separator, if the header does not show it\n"
    "  --decimal C         the decimal mark: a comma or a point\n"
    "  --date-order ORDER  dmy, mdy or ymd\n"
    "  --null TEXT         what stands for a missing value\n"
    "  --escapes           backslashes escape, as in exports of PostgreSQL and MySQL\n"
    "  --no-header         the fields are the table's columns, in order\n"
    "  --allow-missing     leave NULL the columns that a header lacks\n"
    "  --reject-limit N    load the good rows if at most N are bad (default: 0)\n"
    "  --rejects FILE      keep the bad rows there, with their line and reason\n";

typedef enum {
    TAKES_NOTHING,
    TAKES_SHAPE,
    TAKES_COUNT,
    TAKES_PORT,
    TAKES_JSON,
    TAKES_REST,
    TAKES_FILES,
    TAKES_OPERANDS
} Takes;

typedef struct {
    const char *name;
    Takes takes;
    void (*run)(const Options *options);
    const char *two_folders; /* what they are, if it takes two */
} Command;

static const Command commands[] = {
    {"start", TAKES_SHAPE, command_start, NULL},
    {"stop", TAKES_NOTHING, command_stop, NULL},
    {"status", TAKES_JSON, command_status, NULL},
    {"url", TAKES_NOTHING, command_url, NULL},
    {"psql", TAKES_REST, command_psql, NULL},
    {"load", TAKES_FILES, command_load, NULL},
    {"jobs", TAKES_NOTHING, command_jobs, NULL},
    {"expand", TAKES_COUNT, command_expand, NULL},
    {"shrink", TAKES_NOTHING, command_shrink, NULL},
    {"readdress", TAKES_OPERANDS, command_readdress, NULL},
    {"backup", TAKES_NOTHING, command_backup, "the cluster's folder, and one for the backup"},
    {"restore", TAKES_PORT, command_restore, "the backup's folder, and one for the cluster"},
};

static const Command *find_command(const char *name)
{
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    fail_usage("unknown command \"%s\"", name);
}

static bool take_number(char ***word, const char *name, int min, int max, int *value)
{
    const char *text;
    if (!take_value(word, name, &text))
        return false;
    if (!parse_int(text, min, max, value))
        fail_usage("%s must be a whole number from %d to %d, not \"%s\"", name, min, max, text);
    return true;
}

static bool take_option(const Command *command, char ***word, Options *options)
{
    if (command->takes == TAKES_SHAPE)
        return take_number(word, "--segments", 0, MAX_SEGMENTS, &options->segment_count) ||
               take_number(word, "--port", 1, MAX_PORT, &options->first_port);
    if (command->takes == TAKES_PORT)
        return take_number(word, "--port", 1, MAX_PORT, &options->first_port);
    if (command->takes == TAKES_COUNT)
        return take_number(word, "--segments", 1, MAX_SEGMENTS, &options->segment_count);
    if (command->takes == TAKES_JSON && strcmp(**word, "--json") == 0) {
        options->json = true;
        return true;
    }
    return command->takes == TAKES_FILES && load_take_option(word, &options->load);
}

static void answer_help(const char *word)
{
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    }
}

static bool takes_operands(const Command *command)
{
    return command->takes == TAKES_FILES || command->takes == TAKES_COUNT ||
           command->takes == TAKES_OPERANDS;
}

static Options parse_options(const Command *command, char **words)
{
    Options options = {.segment_count = NOT_GIVEN, .first_port = NOT_GIVEN};
    size_t operand_count = 1;
    for (char **word = words; *word; word++) {
        answer_help(*word);
        if ((*word)[0] == '-' && (*word)[1] != '\0') {
            if (!take_option(command, &word, &options))
                fail_usage("\"%s\" has no option \"%s\"", command->name, *word);
            continue;
        }
        if (options.folder && takes_operands(command)) {
            options.rest[operand_count++] = command->takes == TAKES_FILES ? *word : conceal(*word);
            continue;
        }
        if (options.folder && command->two_folders && !options.second_folder) {
            options.second_folder = *word;
            continue;
        }
        if (options.folder)
            fail_usage("unexpected argument \"%s\"", *word);
        options.folder = is_url(*word) ? conceal(*word) : *word;
        options.rest = word;
        if (command->takes == TAKES_REST)
            break;
    }
    if (command->two_folders && (!options.second_folder || options.second_folder[0] == '\0'))
        fail_usage("\"%s\" needs %s", command->name, command->two_folders);
    if (!options.folder || options.folder[0] == '\0')
        fail_usage("\"%s\" needs the cluster's folder", command->name);
    if (takes_operands(command))
        options.rest[operand_count] = NULL;
    return options;
}

/* These describe some other server. The nodes would inherit them too, and apply them to their
 * connections to each other. */
static void forget_other_servers(bool keep_session_options)
{
    static const char *const targets[] = {
        "PGHOST",        "PGHOSTADDR",       "PGPORT",
        "PGSERVICE",     "PGDATABASE",       "PGUSER",
        "PGPASSWORD",    "PGSSLMODE",        "PGREQUIRESSL",
        "PGGSSENCMODE",  "PGCLUSTER",        "PGSSLNEGOTIATION",
        "PGREQUIREAUTH", "PGCHANNELBINDING", "PGTARGETSESSIONATTRS"};
    static const char *const session_options[] = {"PGOPTIONS", "PGTZ",      "PGDATESTYLE",
                                                  "PGGEQO",    "PGAPPNAME", "PGCLIENTENCODING"};
    for (size_t i = 0; i < sizeof targets / sizeof *targets; i++)
        unsetenv(targets[i]);
    if (keep_session_options)
        return;
    for (size_t i = 0; i < sizeof session_options / sizeof *session_options; i++)
        unsetenv(session_options[i]);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        fail_usage("no command given");
    answer_help(argv[1]);
    if (strcmp(argv[1], "--version") == 0) {
        printf("damson %s (PostgreSQL %d)\n", DAMSON_VERSION, PG_MAJOR);
        return EXIT_SUCCESS;
    }
    const Command *command = find_command(argv[1]);
    Options options = parse_options(command, argv + 2);
    if (!is_url(options.folder))
        forget_other_servers(command->run == command_psql || command->run == command_load);
    command->run(&options);
    if (fflush(stdout) != 0)
        fail("could not write the output: %s", strerror(errno));
    return EXIT_SUCCESS;
}
