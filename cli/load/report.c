#include "load/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_CELLS = 30 };

static const double redraw_seconds = 0.1;

static struct {
    bool is_wanted;
    bool is_shown;
    const char *activity;
    uint64_t total_bytes;
    uint64_t done_bytes;
    double began_seconds;
    double drawn_seconds;
} bar;

void progress_begin(const char *activity, uint64_t total_bytes)
{
    const char *terminal = getenv("TERM");
    progress_hide();
    bar.is_wanted = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    bar.activity = activity;
    bar.total_bytes = total_bytes;
    bar.done_bytes = 0;
    bar.began_seconds = now_seconds();
}

static void draw(void)
{
    char cells[BAR_CELLS + sizeof "[] 100%  "] = "", line[160];
    if (bar.total_bytes > 0) {
        uint64_t percent =
            bar.done_bytes < bar.total_bytes ? 100 * bar.done_bytes / bar.total_bytes : 100;
        cells[0] = '[';
        memset(cells + 1, '-', BAR_CELLS);
        memset(cells + 1, '#', BAR_CELLS * percent / 100);
        snprintf(cells + 1 + BAR_CELLS, sizeof "] 100%  ", "] %3u%%  ", (unsigned char) percent);
    }
    snprintf(line, sizeof line, "%s %s%.1f MB in %.0f s", bar.activity, cells,
             (double) bar.done_bytes / 1e6, bar.drawn_seconds - bar.began_seconds);
    /* A line that wraps could not be erased. */
    struct winsize size;
    int width = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
    fprintf(stderr, "\r%.*s\033[K", width - 1, line);
}

void progress_add(uint64_t bytes)
{
    bar.done_bytes += bytes;
    if (!bar.is_wanted ||
        (bar.is_shown && bytes > 0 && now_seconds() - bar.drawn_seconds < redraw_seconds))
        return;
    bar.is_shown = true;
    bar.drawn_seconds = now_seconds();
    draw();
}

void progress_hide(void)
{
    if (bar.is_shown)
        fputs("\r\033[K", stderr);
    bar.is_shown = false;
}

static void print_message(const char *template, va_list arguments)
{
    progress_hide();
    fputs("damson: ", stderr);
    vfprintf(stderr, template, arguments);
    fputc('\n', stderr);
}

void report_note(const char *template, ...)
{
    va_list arguments;
    va_start(arguments, template);
    print_message(template, arguments);
    va_end(arguments);
}

void fail_load(const char *template, ...)
{
    va_list arguments;
    va_start(arguments, template);
    print_message(template, arguments);
    va_end(arguments);
    fputs("Nothing was loaded.\n", stderr);
    exit(EXIT_FAILURE);
}

char *describe_place(const char *file, uint64_t line)
{
    return line > 0 ? format("%s, line %" PRIu64, file, line) : format("%s", file);
}

void fail_in_file(const char *file, const Problem *problem)
{
    fail_load("%s: %s", describe_place(file, problem->line), problem->message);
}
