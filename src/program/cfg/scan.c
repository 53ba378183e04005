// A branch from code that has no samples still makes an entry point in a function that has some.
// Decoding all of that code would cost more than everything else together. So its bytes are only
// searched for what reads as a branch, and a function is decoded only if one of those ends on an
// instruction inside a wanted function.
#include "program/cfg/builder.h"

enum { RUN_SIZE = 256 << 10 };

struct scan {
    struct hw_cfg_builder *builder;
    struct hw_address_set interiors;
    HW_VEC(struct hw_code) runs; // of unwanted functions that lie side by side
};

static void scan_free(struct scan *scan)
{
    free(scan->interiors.bits);
    hw_vec_free(&scan->runs);
}

static void add_bits(uint64_t *to, uint64_t at, const uint64_t *from, size_t words)
{
    to += at / 64;
    for (size_t i = 0; i < words; i++) {
        to[i] |= from[i] << (at % 64);
        to[i + 1] |= from[i] >> 1 >> (63 - at % 64);
    }
}

static hw_error *gather_interiors(struct scan *scan)
{
    const struct hw_cfg_builder *builder = scan->builder;
    const struct hw_func *funcs = builder->binary->funcs.at;
    struct hw_address_set *set = &scan->interiors;
    set->start = funcs[builder->pending.at[0].cfg->func].address;
    HW_EACH (wanted, &builder->pending) {
        const struct hw_func *func = &funcs[wanted->cfg->func];
        set->size = HW_MAX(set->size, func->address + func->size - set->start);
        if (set->size > UINT32_MAX)
            return hw_fail(HW_ERR_UNSUPPORTED,
                           "%s has code at 0x%" PRIx64 " and at 0x%" PRIx64
                           ", more than 4 GiB apart",
                           builder->binary->path, set->start, func->address);
    }
    set->bits = HW_NEED(calloc(hw_bit_words(set->size) + 2, sizeof *set->bits));
    HW_EACH (wanted, &builder->pending) {
        const struct hw_func *func = &funcs[wanted->cfg->func];
        if (wanted->code->is_broken || (func->is_plt && !builder->binary->arch->finds_operands))
            continue;
        add_bits(set->bits, func->address - set->start, wanted->code->starts,
                 hw_bit_words(func->size));
        hw_bit_clear(set->bits, func->address - set->start);
    }
    return NULL;
}

static hw_error *gather_runs(struct scan *scan)
{
    const struct hw_binary *binary = scan->builder->binary;
    bool is_open = false;
    for (uint32_t id = 0; id < binary->funcs.count; id++) {
        const struct hw_func *func = &binary->funcs.at[id];
        if (scan->builder->pending_of[id] || func->is_plt) {
            is_open = false;
        } else if (is_open && func->section == func[-1].section &&
                   hw_vec_last(&scan->runs)->size < RUN_SIZE) {
            struct hw_code *run = hw_vec_last(&scan->runs);
            run->size = HW_MAX(run->size, func->address + func->size - run->address);
        } else {
            HW_TRY(hw_vec_push(&scan->runs, hw_func_code(binary, id)));
            is_open = true;
        }
    }
    return NULL;
}

// Decodes `func` as far as the address `last`.
static hw_error *confirm(const struct scan *scan, struct hw_cfg_worker *worker, uint32_t func,
                         uint64_t last)
{
    const struct hw_binary *binary = scan->builder->binary;
    struct hw_code code = hw_func_code(binary, func);
    struct hw_insn insn;
    for (size_t at = 0; at < code.size && code.address + at <= last; at += insn.size) {
        if (!binary->arch->decode(code.bytes + at, code.size - at, code.address + at, &insn))
            break;
        bool counts = hw_flow_is_direct(insn.flow) || binary->arch->finds_operands;
        if (!counts || insn.target - code.address < code.size ||
            hw_in_island(binary, code.address + at))
            continue;
        if (hw_address_set_has(&scan->interiors, insn.target))
            HW_TRY(hw_note_reference(binary, func, code.address + at, &insn, &worker->references));
    }
    return NULL;
}

static hw_error *scan_run(void *context, size_t index, unsigned worker_id)
{
    const struct scan *scan = context;
    const struct hw_binary *binary = scan->builder->binary;
    struct hw_cfg_worker *worker = &scan->builder->workers[worker_id];
    worker->sources.count = 0;
    HW_TRY(binary->arch->find_branches(scan->runs.at[index], &scan->interiors, &worker->sources));
    uint32_t confirmed = HW_NONE;
    for (size_t i = worker->sources.count; i-- > 0;) { // a function's last one stands for all
        uint64_t source = worker->sources.at[i];
        uint32_t func = hw_func_at(binary, source);
        if (func != HW_NONE && func != confirmed)
            HW_TRY(confirm(scan, worker, confirmed = func, source));
    }
    return NULL;
}

hw_error *hw_scan_other_code(struct hw_cfg_builder *builder)
{
    HW_SCOPED(scan_free) struct scan scan = {.builder = builder};
    HW_TRY(gather_interiors(&scan));
    HW_TRY(gather_runs(&scan));
    return hw_parallel_for_many(builder->env, scan.runs.count, scan_run, &scan);
}
