#include "report/analysis/sites.h"

struct hw_recorded_calls hw_recorded_calls(const struct hw_func_counts *counts, uint32_t offset)
{
    struct hw_recorded_calls site = {0};
    size_t first = hw_lower_bound(counts->calls, counts->call_count, offset, offset);
    for (size_t i = first; i < counts->call_count && counts->calls[i].offset == offset; i++) {
        site.callees = &counts->calls[first];
        site.callee_count++;
        hw_add(&site.count, counts->calls[i].count);
        hw_add(&site.mispredicts, counts->calls[i].mispredicts);
    }
    return site;
}
