/* text.h: a window that slides over a file's text, unpacked and converted to UTF-8. */
#ifndef READER_TEXT_H
#define READER_TEXT_H

#include "unpack.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Appends the UTF-8 of whole characters, or nothing if it fails. */
typedef struct {
    bool (*convert)(void *context, Span bytes, Buffer *utf8, Problem *problem);
    void *context;
} Converter;

typedef struct {
    Buffer window;  /* followed by a '\n' that its length leaves out, to end scans */
    uint64_t start; /* the window's offset in the text */
    bool ended;     /* the window reaches the end of the text */

    Unpacker *unpacker;
    Converter converter; /* without a function, the bytes are taken as they are */
    Buffer unconverted;
    bool begun;
    bool failed;
    Problem failure;
} Text;

Text text_open(Source source, Converter converter);
void text_close(Text *text);

/* Forgets what lies before `keep_from`, and adds about `wanted_bytes` or sets `ended`. The window
 * may move. A failure is held back until all text before it has been handed out. */
bool text_extend(Text *text, uint64_t keep_from, size_t wanted_bytes, Problem *problem);

#endif
