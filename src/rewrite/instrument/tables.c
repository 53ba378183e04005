// The room for the counts, and the tables by which the run-time part turns them into fdata.
#include "bolt/formats.h"
#include "program/bat.h"
#include "program/names.h"
#include "rewrite/instrument/instrumenter.h"

// Most indirect calls have one target, and an interpreter's few hundred jumps have hundreds each.
enum { TARGETS_OF_A_SITE = 4, SPARE_TARGETS = 1 << 18 };

void hw_plan_data(struct hw_instrumenter *it)
{
    uint64_t counters = 0, sites = 0;
    HW_EACH (probed, &it->probed) {
        counters += probed->edges.count;
        sites += probed->indirect_sites;
    }
    uint64_t places = counters + it->binary->funcs.count; // more than there are to go to
    uint64_t capacity = 2 + HW_MIN(sites * places, sites * TARGETS_OF_A_SITE + SPARE_TARGETS);
    struct hw_descriptor *descriptor = &it->descriptor;
    descriptor->edges.count = (uint32_t)counters;
    descriptor->target_capacity = (uint32_t)capacity;
    descriptor->bucket_bits = 64 - (uint32_t)__builtin_clzll(capacity / 8 + 8);
    descriptor->owner = HW_ANY_PAGE_SIZE;
    descriptor->family = 2 * HW_ANY_PAGE_SIZE;
    descriptor->buckets = descriptor->family + HW_FAMILY_SIZE;
    descriptor->counters = descriptor->buckets + (sizeof(uint32_t) << descriptor->bucket_bits);
    descriptor->targets = descriptor->counters + (uint32_t)(counters * sizeof(struct hw_counter));
    descriptor->data_end = (uint32_t)hw_align_up(
        descriptor->targets + capacity * sizeof(struct hw_target_count), HW_ANY_PAGE_SIZE);
}

void hw_move_data(struct hw_descriptor *descriptor, uint32_t address)
{
    descriptor->process += address;
    descriptor->owner += address;
    descriptor->family += address;
    descriptor->buckets += address;
    descriptor->counters += address;
    descriptor->targets += address;
    descriptor->data_end += address;
}

static bool has_same_key(void *kept, const void *item)
{
    return ((const struct hw_pair *)kept)->key == ((const struct hw_pair *)item)->key;
}

static hw_error *put_sorted(struct hw_image *image, hw_pair_vec *pairs, struct hw_pairs *table)
{
    HW_TRY(hw_sort_by(pairs, key));
    hw_fold(pairs, has_same_key);
    *table = (struct hw_pairs){(uint32_t)hw_image_align(image, 8), (uint32_t)pairs->count};
    hw_buf_put(&image->file, pairs->at, pairs->count * sizeof *pairs->at);
    return NULL;
}

static hw_error *put_edges(struct hw_instrumenter *it)
{
    struct hw_image *image = &it->build.image;
    HW_SCOPED(hw_vec_free) hw_pair_vec arrivals = {0};
    uint32_t first = 0;
    it->descriptor.edges.address = (uint32_t)hw_image_align(image, 8);
    HW_EACH (probed, &it->probed) {
        hw_buf_put(&image->file, probed->edges.at, probed->edges.count * sizeof *probed->edges.at);
        HW_EACH (edge, &probed->edges)
            if (edge->key == 0)
                HW_TRY(hw_vec_push(&arrivals,
                                   {edge->value, first + (uint32_t)(edge - probed->edges.at)}));
        first += (uint32_t)probed->edges.count;
    }
    return put_sorted(image, &arrivals, &it->descriptor.arrivals);
}

static hw_error *put_labels(struct hw_instrumenter *it)
{
    HW_SCOPED(hw_vec_free) hw_pair_vec labels = {0};
    HW_EACH (ref, &it->analysis.refs)
        if (ref->kind == HW_REF_LABEL)
            HW_TRY(hw_vec_push(&labels, {(uint32_t)hw_map_forward(&it->build.map, ref->target),
                                         (uint32_t)ref->target}));
    HW_EACH (func, &it->ir.funcs)
        HW_EACH (entry, &func->cases)
            HW_TRY(hw_vec_push(
                &labels, {(uint32_t)hw_map_forward(&it->build.map, entry->target), entry->target}));
    return put_sorted(&it->build.image, &labels, &it->descriptor.labels);
}

static hw_error *put_funcs(struct hw_instrumenter *it)
{
    struct hw_image *image = &it->build.image;
    HW_SCOPED(hw_vec_free) hw_pair_vec funcs = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    HW_EACH (func, &it->binary->funcs) {
        name.size = 0;
        hw_put_func_name(&name, it->binary, (uint32_t)(func - it->binary->funcs.at));
        HW_TRY(
            hw_vec_push(&funcs, {(uint32_t)func->address, (uint32_t)hw_image_next_address(image)}));
        hw_fdata_put_word(&image->file, hw_buf_text(&name));
        hw_buf_putc(&image->file, '\0');
        uint64_t end = func->address + func->max_size;
        if (func == hw_vec_last(&it->binary->funcs) || end < func[1].address)
            HW_TRY(hw_vec_push(&funcs, {(uint32_t)end}));
    }
    HW_TRY(hw_buf_check(&name));
    return put_sorted(image, &funcs, &it->descriptor.funcs);
}

hw_error *hw_put_counting_tables(struct hw_instrumenter *it)
{
    struct hw_image *image = &it->build.image;
    uint64_t start = hw_image_align(image, 8);
    HW_TRY(put_edges(it));
    HW_TRY(put_labels(it));
    HW_TRY(put_funcs(it));
    it->descriptor.path = (uint32_t)hw_image_next_address(image);
    hw_buf_put(&image->file, it->file->path, strlen(it->file->path) + 1);
    HW_TRY(hw_buf_check(&image->file));
    return hw_image_add_loaded(image, HW_COUNTING_SECTION, 0, start, 8);
}
