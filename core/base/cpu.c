#include "base/cpu.h"

DmCpuLevel dm_cpu_level = DM_CPU_PLAIN;

#ifdef __x86_64__
/* These features match the flags that core/CMakeLists.txt gives to *_avx2.c and *_avx512.c. */
__attribute__((constructor)) static void detect_cpu_level(void)
{
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
        !__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("popcnt"))
        return;
    dm_cpu_level = DM_CPU_AVX2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        dm_cpu_level = DM_CPU_AVX512;
}
#endif
