/* names.h: relations in a job's requests. They travel by name, since OIDs differ between nodes. */
#ifndef DAMSON_JOB_NAMES_H
#define DAMSON_JOB_NAMES_H

#include "lib/stringinfo.h"

/* One that has been dropped, or that the segment lacks, comes as InvalidOid. */
void damson_put_relation_name(StringInfo out, Oid relid);
Oid damson_get_relation_name(StringInfo in);

/* Quoted, with its schema. */
char *damson_qualified_name(Oid relid);

#endif
