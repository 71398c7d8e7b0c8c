/* sketch.h: a HyperLogLog estimate of a column's distinct values. Each stripe stores one per
 * column, and those of any stripes, on any nodes, merge. A zeroed sketch is empty. */
#ifndef DM_SKETCH_H
#define DM_SKETCH_H

#include "vector/vector.h"

#define DM_SKETCH_REGISTERS 1024

typedef struct {
    uint8_t registers[DM_SKETCH_REGISTERS];
} DmSketch;

void dm_sketch_add(DmSketch *sketch, const DmVector *vector, uint32_t count);
void dm_sketch_merge(DmSketch *into, const DmSketch *from);
double dm_sketch_estimate(const DmSketch *sketch);

#endif
