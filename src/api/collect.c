// Run-time addresses from a collector's memory become the traces that a recording would have given.
#include "api/job.h"

static bool is_code(const Elf64_Phdr *segment)
{
    return segment->p_type == PT_LOAD && segment->p_flags & PF_X;
}

hw_error *hotweld_job_find_bias(const struct hotweld_job *job, uint64_t start, uint64_t offset,
                                uint64_t *bias)
{
    const struct hw_binary *binary = job->target.binary;
    HW_EACH (segment, &binary->segments) {
        // A mapping starts at a page boundary, which may lie before its segment.
        uint64_t lead = segment->p_align ? segment->p_offset % segment->p_align : 0;
        if (is_code(segment) && offset - (segment->p_offset - lead) < lead + segment->p_filesz) {
            *bias = (start - offset) - (segment->p_vaddr - segment->p_offset);
            return NULL;
        }
    }
    return hw_fail(HW_ERR_MISMATCH, "%s has no code at file offset 0x%" PRIx64, binary->path,
                   offset);
}

static uint64_t own_address(const struct hotweld_job *job, uint64_t address, uint64_t bias)
{
    address -= bias;
    HW_EACH (segment, &job->target.binary->segments)
        if (is_code(segment) && address - segment->p_vaddr < segment->p_filesz)
            return hw_is_address(address) ? address : HW_OUTSIDE;
    return HW_OUTSIDE;
}

static hw_error *add_trace(struct hotweld_job *job, struct hotweld_trace given, uint64_t bias)
{
    struct hw_trace trace = {
        .source = given.source ? own_address(job, given.source, bias) : HW_ABSENT,
        .target = own_address(job, given.target, bias),
        .end = given.end ? own_address(job, given.end, bias) : HW_ABSENT,
        .count = given.count,
        .mispredicts = given.mispredicts,
    };
    return hw_handle_fail_on(&job->handle, hw_traces_add(&job->collected, trace));
}

hw_error *hotweld_job_add_stack(struct hotweld_job *job, const struct hotweld_branch *entries,
                                size_t count, uint64_t bias)
{
    HW_TRY(hw_handle_expect(&job->handle, HW_HANDLE_READING, __func__));
    uint64_t end = 0;
    HW_EACH_OF (entry, entries, count) {
        uint64_t both = entry->from | entry->to;
        if (both == 0 || both >> 63 || HW_IS_WRONG_PATH(entry->flags))
            continue;
        bool is_mispredicted = (entry->flags & 3) == 1;
        HW_TRY(add_trace(
            job, (struct hotweld_trace){entry->from, entry->to, end, 1, is_mispredicted}, bias));
        end = entry->from;
    }
    return NULL;
}

static hw_error *check_count(uint64_t count, const char *call)
{
    if (count <= HW_COUNT_MAX)
        return NULL;
    return hw_fail(HW_ERR_USAGE, "%s: the count %" PRId64 " is negative", call, (int64_t)count);
}

hw_error *hotweld_job_add_traces(struct hotweld_job *job, const struct hotweld_trace *traces,
                                 size_t count, uint64_t bias)
{
    HW_TRY(hw_handle_expect(&job->handle, HW_HANDLE_READING, __func__));
    HW_EACH_OF (trace, traces, count)
        HW_TRY(check_count(HW_MAX(trace->count, trace->mispredicts), __func__));
    HW_EACH_OF (trace, traces, count)
        HW_TRY(add_trace(job, *trace, bias));
    return NULL;
}

hw_error *hotweld_job_add_samples(struct hotweld_job *job, const struct hotweld_sample *samples,
                                  size_t count, uint64_t bias)
{
    HW_TRY(hw_handle_expect(&job->handle, HW_HANDLE_READING, __func__));
    HW_EACH_OF (sample, samples, count)
        HW_TRY(check_count(sample->count, __func__));
    HW_EACH_OF (sample, samples, count) {
        uint64_t address = own_address(job, sample->address, bias);
        HW_TRY(hw_handle_fail_on(&job->handle,
                                 hw_traces_add_sample(&job->collected, address, sample->count)));
    }
    return NULL;
}
