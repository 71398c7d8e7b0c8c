/* utf8_check.h: what PostgreSQL accepts as UTF-8. */
#ifndef DM_UTF8_CHECK_H
#define DM_UTF8_CHECK_H

#include "base/base.h"

/* How many bytes come before the first zero or malformed character. */
size_t dm_valid_utf8_bytes(const char *text, size_t bytes);

#endif
