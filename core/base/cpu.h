/* cpu.h: which instruction set the kernels use.
 *
 * A family of kernels is a table of functions per level, indexed by dm_cpu_level, which is set
 * when the library loads. Only tests change it, while no other thread runs. */
#ifndef DM_CPU_H
#define DM_CPU_H

typedef enum { DM_CPU_PLAIN, DM_CPU_AVX2, DM_CPU_AVX512, DM_CPU_LEVEL_COUNT } DmCpuLevel;

extern DmCpuLevel dm_cpu_level;

#endif
