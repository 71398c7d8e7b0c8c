/* key.h: a column's values as dm_placement_hash takes them. A stored format. Backend thread only.
 */
#ifndef DAMSON_KEY_H
#define DAMSON_KEY_H

#include "catalog/codec.h"

/* Most values are hashed as they are held. A bare bpchar loses its trailing blanks, and a name
 * becomes text. Any other opaque value becomes its type's extended hash with seed 0, or 0 if that
 * would differ between nodes. */
DmVector damson_key_vector(const DamsonCodec *codec, Oid collation, const DmVector *values,
                           uint32 count, DmArena *arena);

#endif
