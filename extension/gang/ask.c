#include "postgres.h"

#include "gang/ask.h"

DmReader *damson_ask_segments(int count, DamsonRequest request, const char *subject)
{
    damson_gang_acquire();
    for (int segment = 0; segment < count; segment++)
        damson_gang_send(segment, &request);
    damson_gang_wait();

    DmReader *replies = palloc(count * sizeof *replies);
    for (int segment = 0; segment < count; segment++) {
        replies[segment].subject = subject;
        replies[segment].next = damson_gang_reply(segment, &replies[segment].left_bytes);
    }
    return replies;
}
