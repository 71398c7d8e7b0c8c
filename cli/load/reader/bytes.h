/* bytes.h: the strings, buffers and error reports of the reader. */
#ifndef READER_BYTES_H
#define READER_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct {
    const char *data;
    size_t length;
} Span;

typedef struct {
    char *data;
    size_t length;
    size_t capacity;
} Buffer;

/* Why a file cannot be read. Advice follows the cause on a line of its own. */
typedef struct {
    uint64_t line; /* 0 if the cause has none */
    char message[1024];
} Problem;

/* A piece of a file as a message may quote it: short, valid UTF-8, without control characters. */
typedef struct {
    char text[96];
} Shown;

/* Zeroed. Like the buffers, it ends the process if memory runs out. */
void *allocate(size_t count, size_t size);

void buffer_grow(Buffer *buffer, size_t extra_bytes);
void buffer_free(Buffer *buffer);

/* Returns the buffer's end, behind which there is room for `extra_bytes` and one more. */
static inline char *buffer_reserve(Buffer *buffer, size_t extra_bytes)
{
    if (buffer->capacity - buffer->length <= extra_bytes)
        buffer_grow(buffer, extra_bytes);
    return buffer->data + buffer->length;
}

static inline void buffer_add(Buffer *buffer, Span bytes)
{
    char *end = buffer_reserve(buffer, bytes.length);
    if (bytes.length > 0)
        memcpy(end, bytes.data, bytes.length);
    buffer->length += bytes.length;
}

static inline void buffer_add_byte(Buffer *buffer, char byte)
{
    *buffer_reserve(buffer, 1) = byte;
    buffer->length++;
}

static inline Span span_of(const char *text)
{
    return (Span){text, strlen(text)};
}

static inline Span span_from(Span span, size_t start)
{
    return (Span){span.data + start, span.length - start};
}

static inline bool span_equals(Span left, Span right)
{
    return left.length == right.length && memcmp(left.data, right.data, left.length) == 0;
}

static inline bool span_starts_with(Span span, const char *prefix)
{
    size_t length = strlen(prefix);
    return span.length >= length && memcmp(span.data, prefix, length) == 0;
}

static inline bool span_has(Span span, char byte)
{
    return memchr(span.data, byte, span.length) != NULL;
}

static inline bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool is_one_of(char byte, const char *set)
{
    return byte != '\0' && strchr(set, byte) != NULL;
}

/* Ignores the case of ASCII letters. */
bool span_is_word(Span span, const char *word);

/* The length of the space, tab or no-break space that the text starts with, or 0. */
size_t leading_space_bytes(Span text);
Span span_trimmed(Span text);

/* The length of the text's first character, or 0 if it is not valid UTF-8 or is NUL. */
size_t utf8_decode(Span text, uint32_t *code_point);

/* The first byte that PostgreSQL would not take as UTF-8, or NULL. */
const char *utf8_first_invalid(Span text);

Shown shown(Span text);

/* Always returns false. */
__attribute__((format(printf, 3, 4))) bool complain(Problem *problem, uint64_t line,
                                                    const char *template, ...);

#endif
