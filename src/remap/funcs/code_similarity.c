// Whether two functions have the same code, short of aligning them. A function is a set of
// features: its blocks, each with its length or its successors, and the names of its callees.
#include "remap/state.h"

#include "base/bits.h"
#include "counts/infer/calls.h"

#include <math.h>

enum { FEATURE_BITS = 16, FEATURES = 1 << FEATURE_BITS };
enum feature_kind { WITH_LENGTH, WITH_SUCCESSORS, CALLEE, KINDS };

static size_t feature(enum feature_kind kind, uint32_t value)
{
    return ((uint64_t)value * KINDS + kind) * 0x9e3779b97f4a7c15 >> (64 - FEATURE_BITS);
}

static size_t block_feature(enum feature_kind kind, uint64_t hash, uint32_t insn_count)
{
    struct hw_block_hash fields = hw_block_hash_fields(hash);
    return feature(kind, fields.mnemonics | (kind == WITH_LENGTH ? insn_count : fields.successors)
                                                << 16);
}

// The targets of an indirect call are not in the code.
static bool names_callee(const struct hw_graph_call *call)
{
    return call->callee != HW_NONE && (call->prob > 0.9f || !call->prob);
}

float hw_code_similarity(const struct hw_remapping *remapping, uint32_t old, uint32_t new)
{
    const struct hw_graph *graph = &remapping->olds[old].graph;
    const struct hw_cfg *cfg = remapping->code.cfgs->by_func[new];
    const struct hw_func_hashes *hashes = &remapping->code.hashes.by_func[new];
    if (!cfg->block_count || !graph->block_count)
        return 0;
    if (remapping->olds[old].hash == hashes->function)
        return 1;

    uint64_t present[FEATURES / 64] = {0};
    for (uint32_t i = 0; i < cfg->block_count; i++)
        for (enum feature_kind kind = WITH_LENGTH; kind < CALLEE; kind++)
            hw_bit_set(present, block_feature(kind, hashes->blocks[i], cfg->blocks[i].insn_count));
    HW_EACH_OF (site, cfg->sites, cfg->site_count) {
        uint32_t callee = hw_site_callee(remapping->binary, site);
        if (callee != HW_NONE)
            hw_bit_set(present, feature(CALLEE, remapping->sketches[callee].base));
    }
    unsigned found = 0, sought = 1;
    HW_EACH_OF (block, graph->blocks, graph->block_count) {
        for (enum feature_kind kind = WITH_LENGTH; block->hash && kind < CALLEE; kind++, sought++)
            found += hw_bit(present, block_feature(kind, block->hash, block->insn_count));
        HW_EACH_OF (call, block->calls, block->call_count)
            if (names_callee(call)) {
                found +=
                    hw_bit(present, feature(CALLEE, remapping->olds[call->callee].sketch.base));
                sought++;
            }
    }
    return sqrtf((float)found / (float)sought);
}
