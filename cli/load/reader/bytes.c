#include "bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static void *or_exit(void *memory)
{
    if (!memory) {
        fputs("damson: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return or_exit(calloc(count > 0 ? count : 1, size));
}

void buffer_grow(Buffer *buffer, size_t extra_bytes)
{
    size_t needed = buffer->length + extra_bytes + 1;
    buffer->capacity = needed + needed / 2;
    buffer->data = or_exit(realloc(buffer->data, buffer->capacity));
}

void buffer_free(Buffer *buffer)
{
    free(buffer->data);
    *buffer = (Buffer){0};
}

bool span_is_word(Span span, const char *word)
{
    return span.length == strlen(word) && strncasecmp(span.data, word, span.length) == 0;
}

size_t leading_space_bytes(Span text)
{
    if (text.length > 0 && (text.data[0] == ' ' || text.data[0] == '\t'))
        return 1;
    if (span_starts_with(text, "\u00a0"))
        return 2;
    return span_starts_with(text, "\u202f") ? 3 : 0;
}

static size_t trailing_space_bytes(Span text)
{
    if (text.length == 0 || (signed char) text.data[text.length - 1] > ' ')
        return 0;
    for (size_t bytes = 1; bytes <= 3 && bytes <= text.length; bytes++)
        if (leading_space_bytes(span_from(text, text.length - bytes)) == bytes)
            return bytes;
    return 0;
}

Span span_trimmed(Span text)
{
    for (size_t bytes; (bytes = leading_space_bytes(text)) > 0;)
        text = span_from(text, bytes);
    for (size_t bytes; (bytes = trailing_space_bytes(text)) > 0;)
        text.length -= bytes;
    return text;
}

size_t utf8_decode(Span text, uint32_t *code_point)
{
    static const uint32_t least[] = {0, 1, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *) text.data;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return bytes[0] != 0;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > text.length)
        return 0;
    uint32_t value = bytes[0] & (0x7fu >> length);
    for (size_t at = 1; at < length; at++) {
        if ((bytes[at] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[at] & 0x3f);
    }
    *code_point = value;
    bool is_surrogate = value >= 0xd800 && value <= 0xdfff;
    return value < least[length] || value > 0x10ffff || is_surrogate ? 0 : length;
}

const char *utf8_first_invalid(Span text)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    while (text.length > 0) {
        uint64_t word = 0;
        if (text.length >= sizeof word)
            memcpy(&word, text.data, sizeof word);
        /* Taking one from a NUL sets its high bit. */
        bool is_plain = ((word | (word - ones)) & (ones << 7)) == 0;
        uint32_t code_point;
        size_t bytes = is_plain ? sizeof word : utf8_decode(text, &code_point);
        if (bytes == 0)
            return text.data;
        text = span_from(text, bytes);
    }
    return NULL;
}

Shown shown(Span text)
{
    Shown result = {0};
    size_t used = 0;
    while (text.length > 0 && used < sizeof result.text - sizeof "\\xff...") {
        uint32_t code_point;
        size_t bytes = utf8_decode(text, &code_point);
        if (bytes == 0 || code_point < ' ' || (code_point >= 0x7f && code_point < 0xa0)) {
            bytes = 1;
            unsigned char byte = (unsigned char) text.data[0];
            used += (size_t) snprintf(result.text + used, sizeof "\\xff",
                                      byte == '\t' ? "\\t" : "\\x%02x", byte);
        } else {
            memcpy(result.text + used, text.data, bytes);
            used += bytes;
        }
        text = span_from(text, bytes);
    }
    if (text.length > 0)
        memcpy(result.text + used, "...", sizeof "...");
    return result;
}

bool complain(Problem *problem, uint64_t line, const char *template, ...)
{
    va_list arguments;
    va_start(arguments, template);
    vsnprintf(problem->message, sizeof problem->message, template, arguments);
    va_end(arguments);
    problem->line = line;
    return false;
}
