#include "exec/tasks.h"

DmTasks dm_tasks_create(const DmTopology *topology, uint32_t worker_count, DmArena *arena)
{
    return (DmTasks){
        .topology = topology,
        .worker_count = worker_count,
        .home_count = 1,
        .ranges = DM_NEW_ARRAY(arena, DmTaskRange, (size_t) topology->home_count * worker_count),
        .left = DM_NEW_ARRAY(arena, uint32_t, topology->home_count)};
}

static DmTaskRange *ranges_of(const DmTasks *tasks, uint32_t home)
{
    return tasks->ranges + (size_t) home * tasks->worker_count;
}

/* Neighbouring tasks go to one worker, which then reads each file from start to end. */
static void cut_ranges(DmTasks *tasks, uint32_t home, uint32_t first, uint64_t count)
{
    uint32_t workers = tasks->worker_count;
    for (uint32_t worker = 0; worker < workers; worker++)
        ranges_of(tasks, home)[worker] =
            (DmTaskRange){first + (uint32_t) (count * worker / workers),
                          first + (uint32_t) (count * (worker + 1) / workers)};
    tasks->left[home] = (uint32_t) count;
}

void dm_tasks_deal(DmTasks *tasks, uint32_t count)
{
    tasks->home_count = 1;
    tasks->total_left = count;
    tasks->order = NULL;
    cut_ranges(tasks, 0, 0, count);
}

void dm_tasks_deal_by_home(DmTasks *tasks, uint32_t count, const uint8_t *homes, uint32_t *order)
{
    uint32_t places[DM_MAX_HOMES] = {0};
    tasks->home_count = tasks->topology->home_count;
    tasks->total_left = count;
    tasks->order = order;
    for (uint32_t task = 0; task < count; task++)
        places[homes[task]]++;
    for (uint32_t home = 0, first = 0; home < tasks->home_count; home++) {
        cut_ranges(tasks, home, first, places[home]);
        places[home] = first;
        first += tasks->left[home];
    }
    for (uint32_t task = 0; task < count; task++)
        order[places[homes[task]]++] = task;
}

static uint32_t nearest_with_tasks(const DmTasks *tasks, uint32_t from)
{
    const uint16_t *distances = tasks->topology->distances[from];
    uint32_t nearest = 0;
    for (uint32_t home = 1; home < tasks->home_count; home++) {
        bool is_better = distances[home] != distances[nearest]
                             ? distances[home] < distances[nearest]
                             : tasks->left[home] > tasks->left[nearest];
        if (tasks->left[home] > 0 && (tasks->left[nearest] == 0 || is_better))
            nearest = home;
    }
    return nearest;
}

static uint32_t length_of(const DmTaskRange *range)
{
    return range->end - range->next;
}

static uint32_t steal(DmTaskRange *ranges, uint32_t count)
{
    DmTaskRange *longest = ranges;
    for (DmTaskRange *range = ranges; range < ranges + count; range++) {
        if (length_of(range) > length_of(longest))
            longest = range;
    }
    return --longest->end;
}

uint32_t dm_tasks_take(DmTasks *tasks, uint32_t worker, uint32_t home)
{
    assert(tasks->total_left > 0);
    uint32_t source = nearest_with_tasks(tasks, home);
    DmTaskRange *ranges = ranges_of(tasks, source);
    uint32_t place =
        length_of(&ranges[worker]) > 0 ? ranges[worker].next++ : steal(ranges, tasks->worker_count);
    tasks->left[source]--;
    tasks->total_left--;
    return tasks->order ? tasks->order[place] : place;
}
