#include "connect.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util.h"

bool is_url(const char *target)
{
    return strncmp(target, "postgresql://", strlen("postgresql://")) == 0 ||
           strncmp(target, "postgres://", strlen("postgres://")) == 0;
}

void refuse_url(const char *target)
{
    if (is_url(target))
        fail_usage("this command needs the cluster's folder, not a URL");
}

Cluster open_cluster(const char *path)
{
    refuse_url(path);
    const char *folder = realpath(path, NULL);
    if (!folder)
        fail("\"%s\" is not a Damson cluster: %s", path, strerror(errno));
    return cluster_read(folder);
}

Cluster open_finished_cluster(const char *path)
{
    Cluster cluster = open_cluster(path);
    if (!cluster.ready)
        fail("the creation of \"%s\" has not finished\nRun \"damson start\" to finish it.",
             cluster.folder);
    return cluster;
}

static const char *with_setting(const char *settings, const PQconninfoOption *option)
{
    settings = format("%s%s='", settings, option->keyword);
    for (const char *next = option->val; *next; next++)
        settings = format("%s%s%c", settings, strchr("'\\", *next) ? "\\" : "", *next);
    return format("%s' ", settings);
}

static const char *aim_at_url(const char *url)
{
    /* libpq's own message would repeat the password. */
    const PQconninfoOption *options = PQconninfoParse(url, NULL);
    if (!options)
        fail_usage("the URL is not valid: it reads postgresql://USER:PASSWORD@HOST:PORT/DATABASE");
    /* These would outrank the URL's host. */
    for (const PQconninfoOption *option = options; option->keyword; option++)
        if (option->val && strcmp(option->keyword, "host") == 0) {
            unsetenv("PGSERVICE");
            unsetenv("PGHOSTADDR");
        }
    /* So would a service's file, once the URL's settings are variables. */
    bool has_service = getenv("PGSERVICE") != NULL;
    for (const PQconninfoOption *option = options; option->keyword; option++)
        has_service |= option->val && strcmp(option->keyword, "service") == 0;

    const char *settings = "";
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        if (!option->val)
            continue;
        if (option->envvar)
            setenv(option->envvar, option->val, 1);
        if (!option->envvar || (has_service && strcmp(option->keyword, "password") != 0))
            settings = with_setting(settings, option);
    }
    return settings;
}

const char *aim_at(const char *target)
{
    if (is_url(target))
        return aim_at_url(target);
    Cluster cluster = open_finished_cluster(target);
    setenv("PGHOST", NODE_HOST, 1);
    setenv("PGPORT", format("%d", cluster.first_port), 1);
    setenv("PGUSER", SUPERUSER, 1);
    setenv("PGPASSWORD", cluster.password, 1);
    setenv("PGDATABASE", "postgres", 1);
    return "";
}

PGconn *connect_to(const char *target)
{
    const char *const keywords[] = {"dbname", "client_encoding", "fallback_application_name", NULL};
    const char *const values[] = {aim_at(target), "UTF8", "damson", NULL};
    PGconn *connection = PQconnectdbParams(keywords, values, 1);
    if (PQstatus(connection) != CONNECTION_OK) {
        const char *cause = PQerrorMessage(connection);
        fail("%.*s%s", (int) strcspn(cause, "\n"), cause,
             is_url(target) ? "" : "\nIf the cluster is down, \"damson start\" starts it.");
    }
    return connection;
}

const char *resolve_url(const char *url)
{
    PGconn *connection = connect_to(url);
    const char *settings = "";
    for (const PQconninfoOption *option = PQconninfo(connection); option && option->keyword;
         option++) {
        if (option->val && option->val[0] && strcmp(option->keyword, "service") != 0)
            settings = with_setting(settings, option);
        if (option->envvar)
            unsetenv(option->envvar);
    }
    PQfinish(connection);
    return settings;
}

char *conceal(char *argument)
{
    char *copy = format("%s", argument);
    PQconninfoOption *options = PQconninfoParse(argument, NULL);
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (option->val && option->dispchar[0] == '*')
            memset(argument, '*', strlen(argument));
    PQconninfoFree(options);
    return copy;
}
