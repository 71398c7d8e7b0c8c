#include "share/pin.h"

#define HELD_BEFORE_PINNING_NS (2 * DM_MILLISECOND_NS)
#define MEASURED_NS (10 * DM_MILLISECOND_NS)
#define LEAST_SHARE_OF_CORE 0.8
#define CROWDED_NS (2 * DM_SECOND_NS)

static void begin_measuring(DmPin *pin, int64_t now_ns)
{
    pin->since_ns = now_ns;
    pin->cpu_since_ns = dm_read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* The allowed set may have been narrowed since the server read it. */
static void pin_to(DmPin *pin, uint32_t cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    pin->is_pinned = sched_getaffinity(0, sizeof pin->before, &pin->before) == 0 &&
                     CPU_ISSET(cpu, &pin->before) && sched_setaffinity(0, sizeof only, &only) == 0;
}

static bool has_had_its_core(const DmPin *pin, int64_t now_ns)
{
    int64_t cpu_ns = dm_read_clock(CLOCK_THREAD_CPUTIME_ID) - pin->cpu_since_ns;
    return (double) cpu_ns >= LEAST_SHARE_OF_CORE * (double) (now_ns - pin->since_ns);
}

void dm_keep_pinned(DmPin *pin, DmCommons *commons, int32_t core, int64_t now_ns)
{
    const DmTopology *topology = commons->topology;
    if (!topology->is_real || !topology->is_private)
        return;
    if (now_ns < commons->crowded_until_ns) {
        dm_unpin(pin);
    } else if (pin->since_ns == 0) {
        pin->since_ns = now_ns;
    } else if (!pin->is_pinned) {
        if (now_ns - pin->since_ns >= HELD_BEFORE_PINNING_NS) {
            pin_to(pin, topology->cores[core].cpu);
            begin_measuring(pin, dm_now_ns());
        }
    } else if (now_ns - pin->since_ns >= MEASURED_NS) {
        if (has_had_its_core(pin, now_ns)) {
            begin_measuring(pin, now_ns);
        } else {
            commons->crowded_until_ns = now_ns + CROWDED_NS;
            dm_unpin(pin);
        }
    }
}

void dm_unpin(DmPin *pin)
{
    if (pin->is_pinned)
        (void) sched_setaffinity(0, sizeof pin->before, &pin->before);
    pin->is_pinned = false;
    pin->since_ns = 0;
}
