/* failing_calls.c: a library that a test preloads into its servers, to make a system call fail.
 *
 * As for fault_point.c, the test puts a file in the node's data directory, which the process that
 * acts on it renames to "fault reached".
 *   "fault sync"  holds a pattern. The next sync of a file whose path matches it fails with EIO.
 *   "fault link"  holds a number. After that many writes by the interconnect, one finds its
 *                 connection broken.
 *   "fault send"  holds a process's id and a number. So many of its sends by libpq find no room.
 *                 After the next, it does not run for long enough that the answer comes. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define REACHED "fault reached"

static bool read_order(const char *name, char order[PATH_MAX])
{
    int descriptor = open(name, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    ssize_t bytes = read(descriptor, order, PATH_MAX - 1);
    close(descriptor);
    order[bytes > 0 ? bytes : 0] = '\0';
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc has reserved names */

/* The tests kill processes, never the machine, so any other sync has nothing to do. */
int fsync(int descriptor)
{
    char pattern[PATH_MAX];
    char link[PATH_MAX];
    char path[PATH_MAX] = {0};
    (void) snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (!read_order("fault sync", pattern) || readlink(link, path, sizeof path - 1) < 0 ||
        fnmatch(pattern, path, 0) != 0 || rename("fault sync", REACHED) != 0)
        return 0;
    errno = EIO;
    return -1;
}

int fdatasync(int descriptor)
{
    return fsync(descriptor);
}

/* Neither PostgreSQL nor libpq uses this call. */
ssize_t sendmsg(int descriptor, const struct msghdr *message, int flags)
{
    static atomic_long write_count;
    char number[PATH_MAX];
    if (!read_order("fault link", number)) {
        write_count = 0;
    } else if (write_count++ >= strtol(number, NULL, 10) && rename("fault link", REACHED) == 0) {
        write_count = 0;
        shutdown(descriptor, SHUT_RDWR);
    }
    ssize_t (*real)(int, const struct msghdr *, int) = dlsym(RTLD_NEXT, "sendmsg");
    return real(descriptor, message, flags);
}

/* The server's own sends have no flags. */
ssize_t send(int descriptor, const void *data, size_t bytes, int flags)
{
    static long refused_count;
    char order[PATH_MAX];
    char *number;
    if (!flags || !read_order("fault send", order) || strtol(order, &number, 10) != getpid())
        return sendto(descriptor, data, bytes, flags, NULL, 0);
    if (refused_count++ < strtol(number, NULL, 10)) {
        errno = EAGAIN;
        return -1;
    }
    refused_count = 0;
    (void) rename("fault send", REACHED);
    ssize_t sent = sendto(descriptor, data, bytes, flags, NULL, 0);
    usleep(200000);
    return sent;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
