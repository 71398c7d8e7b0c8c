/* cpu_levels.h: running a check with the kernels of every instruction set. */
#ifndef CPU_LEVELS_H
#define CPU_LEVELS_H

#include "base/cpu.h"

/* Sets dm_cpu_level to each level that can run here, natively or emulated, and calls `check`. */
static inline void at_each_cpu_level(void (*check)(void))
{
    DmCpuLevel native = dm_cpu_level;
    for (DmCpuLevel level = DM_CPU_PLAIN; level < DM_CPU_LEVEL_COUNT; level++) {
        dm_cpu_level = level;
        if (level <= native || (level == DM_CPU_AVX512 && AVX512_IS_EMULATED))
            check();
    }
    dm_cpu_level = native;
}

#endif
