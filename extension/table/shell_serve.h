/* shell_serve.h: does on a segment what a shell asks for. See shell_wire.h. */
#ifndef DAMSON_SHELL_SERVE_H
#define DAMSON_SHELL_SERVE_H

#include "lib/stringinfo.h"

/* A DamsonRequestHandler. */
void damson_serve_shell(const char *payload, size_t payload_bytes, StringInfo reply);

#endif
