/* settings.h: carries the session's settings to a segment. */
#ifndef DAMSON_GANG_SETTINGS_H
#define DAMSON_GANG_SETTINGS_H

#include "lib/stringinfo.h"

/* Whether a segment shows the coordinator's value, whatever has set it. */
bool damson_setting_always_travels(const char *name);

void damson_write_settings(StringInfo out);

/* Reads to the end. They last until the caller's nesting level of settings ends. */
void damson_apply_settings(StringInfo in);

#endif
