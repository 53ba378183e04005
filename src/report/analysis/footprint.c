#include "report/analysis/footprint.h"

#include "report/figures.h"

static const unsigned percents[HW_FOOTPRINT_COUNT] = {90, 99, 100};

static const unsigned granule_bits[] = {
#define X(name, key, bits) bits,
    HW_GRANULES(X)
#undef X
};

struct ranked_span {
    uint32_t density_bits, span;
};
typedef HW_VEC(struct ranked_span) ranked_span_vec;

// Puts the most heat for each byte first. Positive floats sort as their bits do.
static hw_error *rank_spans(const hw_span_vec *spans, ranked_span_vec *ranked)
{
    HW_TRY(hw_vec_resize(ranked, spans->count));
    for (uint32_t i = 0; i < spans->count; i++) {
        float density = (float)spans->at[i].heat / (float)spans->at[i].size;
        ranked->at[i] = (struct ranked_span){hw_load32(&density), i};
    }
    return hw_sort_falling(ranked, density_bits);
}

static void measure(const hw_span_vec *spans, const bool *is_hot, struct hw_footprint *footprint)
{
    uint64_t untouched[HW_GRANULE_COUNT] = {0}; // the first of each that lies past all spans so far
    for (size_t i = 0; i < spans->count; i++) {
        if (!is_hot[i])
            continue;
        const struct hw_span *span = &spans->at[i];
        footprint->bytes += span->size;
        for (size_t granule = 0; granule < HW_GRANULE_COUNT; granule++) {
            uint64_t first = HW_MAX(span->address >> granule_bits[granule], untouched[granule]);
            uint64_t end = ((span->address + span->size - 1) >> granule_bits[granule]) + 1;
            untouched[granule] = HW_MAX(first, end);
            footprint->now[granule] += untouched[granule] - first;
        }
    }
    for (size_t granule = 0; granule < HW_GRANULE_COUNT; granule++)
        footprint->packed[granule] =
            hw_align_up(footprint->bytes, 1U << granule_bits[granule]) >> granule_bits[granule];
}

hw_error *hw_footprints_measure(const hw_span_vec *spans,
                                struct hw_footprint footprints[HW_FOOTPRINT_COUNT])
{
    HW_SCOPED(hw_vec_free) ranked_span_vec ranked = {0};
    HW_TRY(rank_spans(spans, &ranked));
    HW_AUTO(free) bool *is_hot = HW_NEED(calloc(spans->count + 1, sizeof *is_hot));

    unsigned __int128 total = 0, covered = 0;
    HW_EACH (span, spans)
        total += span->heat;
    size_t taken = 0;
    for (size_t level = 0; level < HW_FOOTPRINT_COUNT; level++) {
        for (; 100 * covered < percents[level] * total; taken++) {
            is_hot[ranked.at[taken].span] = true;
            covered += spans->at[ranked.at[taken].span].heat;
        }
        footprints[level] = (struct hw_footprint){.percent = percents[level]};
        measure(spans, is_hot, &footprints[level]);
    }
    return NULL;
}
