/* failing_memory.c: makes each place that asks an arena for memory fail once, in a real server.
 * The linker puts it between the arenas and the rest of the library with fault points.
 *
 * It acts if the data directory has the file "fault memory" when the server starts. The nodes and
 * the test all map that one file. The test sets its first byte to ask for a failure, which clears
 * it. Each other byte tells whether the code at that offset in the library has failed yet. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/error.h"

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

static atomic_uchar *marks;
static size_t mark_count;

__attribute__((constructor)) static void map_marks(void)
{
    int file = open("fault memory", O_RDWR | O_CLOEXEC);
    if (file < 0)
        return;
    mark_count = (size_t) lseek(file, 0, SEEK_END);
    marks = mmap(NULL, mark_count, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (marks == MAP_FAILED)
        abort();
    close(file);
}

static void fail_if_new(const char *place)
{
    if (!marks || !marks[0])
        return;
    atomic_uchar *has_failed = &marks[(uintptr_t) (place - __ehdr_start) % mark_count];
    if (*has_failed || !atomic_exchange(&marks[0], 0))
        return;
    *has_failed = 1;
    dm_raise(DM_OUT_OF_MEMORY, "out of memory");
}

#define FAIL_IF_NEW() fail_if_new(__builtin_return_address(0))
#define WRAP(Result, name, ...)                                                                    \
    Result __real_##name(__VA_ARGS__);                                                             \
    Result __wrap_##name(__VA_ARGS__);                                                             \
    Result __wrap_##name(__VA_ARGS__)

WRAP(void *, dm_alloc, DmArena *arena, size_t bytes)
{
    FAIL_IF_NEW();
    return __real_dm_alloc(arena, bytes);
}

WRAP(void *, dm_alloc_zero, DmArena *arena, size_t bytes)
{
    FAIL_IF_NEW();
    return __real_dm_alloc_zero(arena, bytes);
}

WRAP(void *, dm_copy, DmArena *arena, const void *source, size_t bytes)
{
    FAIL_IF_NEW();
    return __real_dm_copy(arena, source, bytes);
}

WRAP(char *, dm_copy_text, DmArena *arena, const char *text)
{
    FAIL_IF_NEW();
    return __real_dm_copy_text(arena, text);
}

WRAP(char *, dm_format, DmArena *arena, const char *format, ...)
{
    FAIL_IF_NEW();
    va_list values;
    va_start(values, format);
    size_t bytes = (size_t) vsnprintf(NULL, 0, format, values) + 1;
    va_end(values);
    char *text = __real_dm_alloc(arena, bytes);
    va_start(values, format);
    (void) vsnprintf(text, bytes, format, values);
    va_end(values);
    return text;
}
