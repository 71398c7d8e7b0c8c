#include "load/rejects.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "load/report.h"

static _Noreturn void fail_to_write(const Rejects *rejects)
{
    fail_load("could not write \"%s\": %s", rejects->path, strerror(errno));
}

Rejects rejects_open(int limit, const char *path, Files files)
{
    Rejects rejects = {.limit = limit, .path = path};
    if (!path)
        return rejects;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        for (const File *file = files.files; file < files.files + files.count; file++)
            if (status.st_dev == file->status.st_dev && status.st_ino == file->status.st_ino)
                fail_usage("--rejects would overwrite %s, which is to be loaded", file->name);
    rejects.output = fopen(path, "we");
    if (!rejects.output || fputs("file,line,reason,row\n", rejects.output) < 0)
        fail_to_write(&rejects);
    return rejects;
}

static void write_quoted(FILE *output, Span text)
{
    putc('"', output);
    for (size_t at = 0; at < text.length; at++) {
        if (text.data[at] == '"')
            putc('"', output);
        putc(text.data[at], output);
    }
    putc('"', output);
}

static void keep(const Rejects *rejects, const char *file, uint64_t line, Span reason, Span row)
{
    FILE *output = rejects->output;
    write_quoted(output, span_of(file));
    fprintf(output, ",%" PRIu64 ",", line);
    write_quoted(output, reason);
    putc(',', output);
    write_quoted(output, row);
    if (putc('\n', output) == EOF)
        fail_to_write(rejects);
}

void rejects_add(Rejects *rejects, const char *file, const Problem *problem, Span row)
{
    Span reason = {problem->message, strcspn(problem->message, "\n")};
    if (rejects->output)
        keep(rejects, file, problem->line, reason, row);
    if (rejects->limit == 0)
        fail_in_file(file, problem);
    char *place = describe_place(file, problem->line);
    if (rejects->count == rejects->limit)
        fail_load("%s: %s\nThat is more bad rows than the --reject-limit of %d.", place,
                  problem->message, rejects->limit);
    rejects->count++;
    if (!rejects->output)
        report_note("%s: rejected: %.*s", place, (int) reason.length, reason.data);
    free(place);
}

void rejects_close(Rejects *rejects)
{
    FILE *output = rejects->output;
    if (output && (fflush(output) != 0 || ferror(output) ||
                   (fsync(fileno(output)) != 0 && errno != EINVAL) || fclose(output) != 0))
        fail_to_write(rejects);
}
