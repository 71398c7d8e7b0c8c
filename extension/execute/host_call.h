/* host_call.h: answers the engine's requests with PostgreSQL's own functions. Backend thread only.
 */
#ifndef DAMSON_HOST_CALL_H
#define DAMSON_HOST_CALL_H

#include "catalog/codec.h"
#include "exec/query.h"
#include "translate/program.h"

typedef struct DamsonHost DamsonHost;

/* Lives in the current memory context. */
DamsonHost *damson_host_create(const DamsonProgram *program, Snapshot snapshot);

/* Gives up halfway if the query fails meanwhile. */
void damson_host_serve(DamsonHost *host, const DmQuery *query, DmHostRequest *request);

/* The codec of a type whose local_type is set. */
DamsonCodec damson_local_codec(const DamsonProgram *program, DmType type);

/* One value of a vector whose planned type is `planned`. The result is palloc'd. */
static inline Datum damson_datum_at(const DamsonCodec *codec, DmType planned,
                                    const DmVector *vector, uint32 row, bool *is_null)
{
    DmType held = {.kind = vector->type.kind, .scale = vector->type.scale, .pad = planned.pad};
    *is_null = dm_vector_is_null(vector, row);
    return *is_null ? (Datum) 0 : damson_decode(codec, held, dm_vector_at(vector, row));
}

#endif
