#include "owner.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util.h"

#define SERVER_USER "postgres"

static const char *user_name(uid_t id)
{
    const struct passwd *user = getpwuid(id);
    return user ? format("%s", user->pw_name) : format("%u", id);
}

/* The outermost folder on the way to `path` that the effective user cannot enter, or NULL. */
static const char *first_barrier(const char *path)
{
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *ancestor = format("%.*s", (int) (slash - path), path);
        if (faccessat(AT_FDCWD, ancestor, X_OK, AT_EACCESS) != 0 && errno == EACCES)
            return ancestor;
    }
    return NULL;
}

static _Noreturn void fail_to_reach(uid_t user, const char *path, const char *barrier)
{
    fail("the servers run as user \"%s\", who cannot reach \"%s\": \"%s\" is closed to that user\n"
         "Choose a place that it can reach, such as one under /var/tmp.",
         user_name(user), path, barrier);
}

void owner_require_reach(const char *path)
{
    const char *barrier = first_barrier(path);
    if (barrier)
        fail_to_reach(geteuid(), path, barrier);
}

static void give_to_server_user(const char *folder)
{
    const struct passwd *user = getpwnam(SERVER_USER);
    if (!user)
        fail("PostgreSQL does not run as root, and there is no user \"" SERVER_USER "\"\n"
             "Create that user, or run damson as an ordinary one.");
    uid_t uid = user->pw_uid;
    gid_t gid = user->pw_gid;
    if (initgroups(SERVER_USER, gid) != 0 || setegid(gid) != 0 || seteuid(uid) != 0)
        fail("could not act as user \"" SERVER_USER "\": %s", strerror(errno));
    const char *barrier = first_barrier(folder);
    if (seteuid(0) != 0)
        fail("could not act as root again: %s", strerror(errno));
    if (barrier)
        fail_to_reach(uid, folder, barrier);
    if (chown(folder, uid, gid) != 0)
        fail("could not give \"%s\" to user \"" SERVER_USER "\": %s", folder, strerror(errno));
}

void owner_claim_folder(const char *folder)
{
    if (geteuid() == 0)
        give_to_server_user(folder);
    if (chmod(folder, 0700) != 0)
        fail("could not make \"%s\" private: %s", folder, strerror(errno));
}

void owner_become(const char *folder)
{
    struct stat status;
    if (stat(folder, &status) != 0)
        fail("could not open \"%s\": %s", folder, strerror(errno));
    if (status.st_uid == 0)
        fail("\"%s\" belongs to root, but PostgreSQL does not run as root", folder);
    if (geteuid() == status.st_uid)
        return;
    if (geteuid() != 0)
        fail("\"%s\" belongs to user \"%s\": run damson as that user or as root", folder,
             user_name(status.st_uid));

    const struct passwd *user = getpwuid(status.st_uid);
    if (!user)
        fail("\"%s\" belongs to user %u, who does not exist", folder, status.st_uid);
    if (initgroups(user->pw_name, user->pw_gid) != 0 || setgid(user->pw_gid) != 0 ||
        setuid(user->pw_uid) != 0)
        fail("could not become user \"%s\": %s", user->pw_name, strerror(errno));
    setenv("HOME", user->pw_dir, 1);
    owner_require_reach(folder);
}
