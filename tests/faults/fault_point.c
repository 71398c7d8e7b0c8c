/* fault_point.c: lets a test act when a commit enters a state. Not part of the installed library.
 *
 * The test puts a file named "fault STATE" in the node's data directory. The first process to enter
 * that state renames it to "fault reached", and does what it says: error, disconnect or pause. A
 * pause lasts until that file is removed. */
#include "postgres.h"

#include <sys/socket.h>
#include <unistd.h>

#include "txn/states.h"

#define REACHED "fault reached"

void damson_fault_point(DamsonState state)
{
    char path[MAXPGPATH];
    snprintf(path, sizeof path, "fault %s", damson_state_name(state));
    FILE *file = rename(path, REACHED) == 0 ? fopen(REACHED, "r") : NULL;
    if (file == NULL)
        return;
    int action = fgetc(file);
    fclose(file);

    if (action == 'e')
        ereport(ERROR, errcode(ERRCODE_DISK_FULL), errmsg("injected fault"));
    for (int descriptor = STDERR_FILENO + 1; action == 'd' && descriptor < 256; descriptor++)
        shutdown(descriptor, SHUT_RDWR); /* fails for all but this process's connections */
    while (action == 'p' && access(REACHED, F_OK) == 0)
        pg_usleep(5000);
}
