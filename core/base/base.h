/* base.h: what every file of the core needs. */
#ifndef DM_BASE_H
#define DM_BASE_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

__extension__ typedef __int128 DmInt128;
__extension__ typedef unsigned __int128 DmUint128;

#define DM_MUST_USE __attribute__((warn_unused_result))
#define DM_INLINE static inline __attribute__((always_inline))
#define DM_PRINTF(format_at, values_at) __attribute__((format(printf, format_at, values_at)))
#define DM_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define DM_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define DM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define DM_MAX(a, b) ((a) > (b) ? (a) : (b))
#define DM_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* `alignment` is a power of two. */
static inline size_t dm_align(size_t bytes, size_t alignment)
{
    return (bytes + alignment - 1) & ~(alignment - 1);
}

/* The smallest power of two that is at least `value`. */
static inline uint64_t dm_power_of_two(uint64_t value)
{
    return value <= 1 ? 1 : UINT64_C(1) << (64 - __builtin_clzll(value - 1));
}

#endif
