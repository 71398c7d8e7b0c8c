/* settings.h: Damson's settings. Backend thread only. */
#ifndef DAMSON_SETTINGS_H
#define DAMSON_SETTINGS_H

typedef enum { DAMSON_FALLBACK_ALLOW, DAMSON_FALLBACK_WARN, DAMSON_FALLBACK_ERROR } DamsonFallback;
typedef enum { DAMSON_JOIN_AUTO, DAMSON_JOIN_BROADCAST, DAMSON_JOIN_PARTITIONED } DamsonJoinChoice;

extern int damson_memory_limit_kb;
extern int damson_fallback;          /* a DamsonFallback */
extern int damson_join_distribution; /* a DamsonJoinChoice */
extern int damson_broadcast_limit_kb;
extern bool damson_runtime_filters;
extern bool damson_hot_keys; /* hidden: the benchmark turns it off to compare */

/* damson.threads, with 0 resolved to this node's share of the cores. */
int damson_thread_count(void);

void damson_define_settings(void);

#endif
