#include "text.h"

enum { CHUNK_BYTES = 256 * 1024, MOST_UNCONVERTED_BYTES = 32 << 20 };

Text text_open(Source source, Converter converter)
{
    Text text = {.unpacker = unpack_open(source), .converter = converter};
    *buffer_reserve(&text.window, 0) = '\n';
    return text;
}

void text_close(Text *text)
{
    unpack_close(text->unpacker);
    buffer_free(&text->window);
    buffer_free(&text->unconverted);
}

/* Keeps what it got, even if it fails. */
static bool read_chunk(Text *text, Buffer *into)
{
    char *chunk = buffer_reserve(into, CHUNK_BYTES);
    for (size_t filled = 0; filled < CHUNK_BYTES && !text->ended;) {
        ssize_t bytes =
            unpack_read(text->unpacker, chunk + filled, CHUNK_BYTES - filled, &text->failure);
        if (bytes < 0)
            return false;
        filled += (size_t) bytes;
        into->length += (size_t) bytes;
        text->ended = bytes == 0;
    }
    return true;
}

static bool check_byte_order_mark(Text *text, Buffer *first_chunk)
{
    Span start = {first_chunk->data, first_chunk->length};
    text->begun = true;
    if (span_starts_with(start, "\xff\xfe") || span_starts_with(start, "\xfe\xff"))
        complain(&text->failure, 0,
                 "the file is UTF-16, for which PostgreSQL has no --encoding\n"
                 "Save it as UTF-8, or pipe it through \"iconv -f UTF-16 -t UTF-8\".");
    else if (span_starts_with(start, BYTE_ORDER_MARK) && text->converter.convert)
        complain(&text->failure, 0,
                 "the file starts with the byte order mark of UTF-8\nLeave out --encoding.");
    else
        return true;
    first_chunk->length = 0;
    return false;
}

/* Converts the lines before the first one that cannot be, so that the failure has its line. */
static bool convert_lines(Text *text, Span bytes)
{
    if (text->converter.convert(text->converter.context, bytes, &text->window, &text->failure))
        return true;
    if (bytes.length < 2)
        return false;
    size_t middle = bytes.length / 2;
    const char *cut = memchr(bytes.data + middle, '\n', bytes.length - 1 - middle);
    if (!cut)
        cut = memrchr(bytes.data, '\n', middle);
    if (!cut)
        return false;
    size_t first_bytes = (size_t) (cut - bytes.data) + 1;
    return convert_lines(text, (Span){bytes.data, first_bytes}) &&
           convert_lines(text, span_from(bytes, first_bytes));
}

/* In every encoding of PostgreSQL, a byte below '0' is a character by itself. */
static bool convert_whole_characters(Text *text)
{
    Buffer *pending = &text->unconverted;
    size_t bytes = pending->length;
    while (!text->ended && bytes > 0 && (unsigned char) pending->data[bytes - 1] >= '0')
        bytes--;
    if (bytes == 0)
        return pending->length <= MOST_UNCONVERTED_BYTES ||
               complain(&text->failure, 0, "the row is longer than the limit of 16 MB");
    bool converted = convert_lines(text, (Span){pending->data, bytes});
    pending->length -= bytes;
    memmove(pending->data, pending->data + bytes, pending->length);
    return converted;
}

static bool add_chunk(Text *text)
{
    Buffer *into = text->converter.convert ? &text->unconverted : &text->window;
    bool was_read = read_chunk(text, into);
    if (!text->begun && !check_byte_order_mark(text, into))
        return false;
    if (!text->converter.convert)
        return was_read;
    return convert_whole_characters(text) && was_read;
}

bool text_extend(Text *text, uint64_t keep_from, size_t wanted_bytes, Problem *problem)
{
    if (text->failed) {
        *problem = text->failure;
        return false;
    }
    Buffer *window = &text->window;
    size_t dropped = (size_t) (keep_from - text->start);
    window->length -= dropped;
    if (dropped > 0)
        memmove(window->data, window->data + dropped, window->length);
    text->start = keep_from;

    size_t kept = window->length;
    do
        text->failed = !add_chunk(text);
    while (!text->failed && !text->ended && window->length - kept < wanted_bytes);
    if (text->failed)
        text->ended = false;
    *buffer_reserve(window, 0) = '\n';
    return true;
}
