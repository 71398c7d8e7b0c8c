/* views.h: the functions behind damson.tables and damson.shards. */
#ifndef DAMSON_VIEWS_H
#define DAMSON_VIEWS_H

#include "lib/stringinfo.h"

/* A DamsonRequestHandler. The payload is the table's name. */
void damson_answer_shard(const char *payload, size_t payload_bytes, StringInfo reply);

#endif
