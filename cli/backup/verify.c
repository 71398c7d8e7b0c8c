#include "backup/verify.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "process.h"
#include "util.h"

static const char *read_file_of(const Node *copy, const char *name)
{
    const char *text = read_head(format("%s/%s", copy->data_dir, name));
    return text ? text : "";
}

static void verify_role(const Node *copy)
{
    const char *text = read_file_of(copy, "damson.cluster");
    bool fits = copy->segment_id == COORDINATOR_ID
                    ? !strstr(text, "\nrole segment ")
                    : strstr(text, format("\nrole segment %d\n", copy->segment_id)) != NULL;
    if (!fits)
        fail("the copy of %s holds another node", copy->name);
}

static const char *label_word(const Node *copy, const char *key)
{
    const char *found = strstr(read_file_of(copy, "backup_label"), key);
    if (!found)
        fail("the copy of %s has no valid backup_label", copy->name);
    found += strlen(key);
    return format("%.*s", (int) strcspn(found, " \n"), found);
}

/* pg_waldump checks each record, and always ends in an error where the WAL does. */
static void verify_wal(const Node *copy, const char *point)
{
    Program dump = program_start(copy, "read the WAL of",
                                 WORDS("pg_waldump", "--rmgr=XLOG", "--rmgr=Tablespace", "--path",
                                       format("%s/pg_wal", copy->name), "--start",
                                       label_word(copy, "START WAL LOCATION: "), "--timeline",
                                       label_word(copy, "START TIMELINE: ")));
    program_succeeds(&dump);
    FILE *records = fopen(copy->log_path, "re");
    if (!records)
        fail("could not read \"%s\": %s", copy->log_path, strerror(errno));
    const char *wanted = format("desc: RESTORE_POINT %s\n", point), *cause = "\n";
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;
    while (!found && getline(&line, &capacity, records) > 0) {
        if (strstr(line, "rmgr: Tablespace") == line && strstr(line, "desc: CREATE"))
            fail("a tablespace was created on %s during the backup\nRun the backup again.",
                 copy->name);
        if (strstr(line, "pg_waldump: "))
            cause = format("\n%s", strstr(line, "pg_waldump: "));
        found = strstr(line, wanted) != NULL;
    }
    free(line);
    fclose(records);
    if (!found)
        fail("the WAL of %s does not reach the backup's restore point%.*s", copy->name,
             (int) strlen(cause) - 1, cause);
}

void verify_copy(const Node *copy, const char *point)
{
    run_for_node(copy, "verify the copy of",
                 WORDS("pg_verifybackup", "--quiet", "--no-parse-wal", copy->name));
    verify_role(copy);
    verify_wal(copy, point);
    unlink(copy->log_path);
}
