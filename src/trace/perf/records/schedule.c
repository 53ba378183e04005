#include "trace/perf/records/schedule.h"

#include "base/sort.h"

struct turn {
    uint64_t start;
    uint32_t pid;
};

struct hw_turns {
    HW_VEC(struct turn) all;
};

hw_error *hw_schedule_thread(struct hw_schedule *schedule, uint32_t tid, uint32_t pid)
{
    return pid == HW_NONE ? NULL : hw_map_set(&schedule->threads, tid, pid);
}

hw_error *hw_schedule_switch(struct hw_schedule *schedule, uint32_t cpu, uint64_t time,
                             uint32_t pid)
{
    uint32_t index = (uint32_t)schedule->turns.count;
    HW_TRY(hw_map_add(&schedule->cpus, cpu, &index));
    if (index == schedule->turns.count)
        HW_TRY(hw_vec_resize(&schedule->turns, index + 1));
    struct hw_turns *turns = &schedule->turns.at[index];
    if (turns->all.count && hw_vec_last(&turns->all)->pid == pid)
        return NULL;
    return hw_vec_push(&turns->all, {time, pid});
}

uint32_t hw_schedule_process(const struct hw_schedule *schedule, const struct hw_sample *sample)
{
    if (sample->owner_kind == HW_OWNER_THREAD) {
        uint32_t pid = hw_map_get(&schedule->threads, sample->owner);
        return pid == HW_NONE ? sample->owner : pid;
    }
    uint32_t index = hw_map_get(&schedule->cpus, sample->owner);
    if (index == HW_NONE)
        return HW_NONE;
    const struct hw_turns *turns = &schedule->turns.at[index];
    size_t rank = hw_rank(turns->all.at, turns->all.count, start, sample->moment.time);
    return rank ? turns->all.at[rank - 1].pid : HW_NONE;
}

void hw_schedule_free(struct hw_schedule *schedule)
{
    HW_EACH (turns, &schedule->turns)
        hw_vec_free(&turns->all);
    hw_vec_free(&schedule->turns);
    hw_map_free(&schedule->threads);
    hw_map_free(&schedule->cpus);
}
