#include "trace/perf/binary/match.h"

#include "base/remedy.h"
#include "base/sort.h"

enum { MAX_LISTED = 12 };

// Namesakes of the binary come first, and then the programs that ran most.
static hw_error *rank_objects(const struct hw_recording *recording, const struct hw_binary *binary,
                              hw_share_vec *ranked)
{
    HW_EACH (object, &recording->objects.all)
        HW_TRY(hw_vec_push(ranked, {object, object->build_id.size > 0}));
    HW_EACH (space, &recording->spaces.all)
        if ((*space)->program != HW_NONE)
            ranked->at[(*space)->program].hits += 2 * (*space)->figures.samples;
    HW_EACH (share, ranked)
        if (hw_object_has_name_of(share->object, binary))
            share->hits = UINT64_MAX;
    hw_shares_sort(ranked);
    return NULL;
}

static hw_error *mismatch(const struct hw_recording *recording, const struct hw_binary *binary)
{
    HW_SCOPED(hw_vec_free) hw_share_vec ranked = {0};
    HW_TRY(rank_objects(recording, binary, &ranked));

    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    hw_buf_printf(&text, "%s is not a recording of %s", recording->name, binary->path);
    if (binary->build_id.size)
        hw_buf_printf(&text, " (build-id %s)", hw_build_id_text(&binary->build_id).text);
    hw_buf_puts(&text, ranked.count ? "; it holds:" : "; it maps no files at all");
    HW_EACH_OF (share, ranked.at, HW_MIN(ranked.count, MAX_LISTED)) {
        const struct hw_build_id *id = &share->object->build_id;
        hw_buf_printf(&text, "\n  %-40s %s", id->size ? hw_build_id_text(id).text : "(no build-id)",
                      share->object->path);
    }
    if (ranked.count > MAX_LISTED)
        hw_buf_printf(&text, "\n  and %zu more", ranked.count - MAX_LISTED);
    bool has_namesake = ranked.count && ranked.at[0].hits == UINT64_MAX;
    if (has_namesake)
        hw_buf_puts(&text,
                    "\nUse the build that was recorded, unless the code of both is the same.");
    else if (ranked.count && !(binary->build_id.size && ranked.at[0].object->build_id.size))
        hw_buf_puts(&text, "\nWithout a build-id on both sides, a binary is found by its name.");
    unsigned remedies = (ranked.count ? HW_REMEDY_OLD_BINARY : 0) |
                        (ranked.count > MAX_LISTED ? HW_REMEDY_INSPECT : 0) |
                        (has_namesake ? HW_REMEDY_IGNORE_BUILD_ID : 0);
    return hw_suggest(remedies, hw_fail(HW_ERR_MISMATCH, "%s", hw_buf_text(&text)));
}

void hw_match_add(struct hw_match *match, const struct hw_recording *recording, uint32_t object,
                  bool is_proven, const struct hw_env *env)
{
    const struct hw_object *added = &recording->objects.all.at[object];
    match->objects.at[object] = UINT8_MAX;
    match->by_build_id &= is_proven && !added->is_ambiguous && added->file_count == 1;
    if (!added->is_ambiguous || added->file_count > 1)
        return;
    hw_warn(env,
            "%s: several builds were at %s, and their samples cannot be told apart; choose a "
            "process, or record with `perf record --buildid-mmap`",
            recording->name, added->path);
    hw_hint(env, HW_REMEDY_PID);
}

hw_error *hw_match_binary(const struct hw_recording *recording, const struct hw_binary *binary,
                          const struct hw_env *env, struct hw_match *match)
{
    const struct hw_objects *objects = &recording->objects;
    HW_SCOPED(hw_vec_free) HW_VEC(enum hw_resemblance) resemblance = {0};
    enum hw_resemblance best = HW_UNLIKE;
    for (uint32_t i = 0; i < objects->all.count; i++) {
        HW_TRY(
            hw_vec_push(&resemblance, hw_object_resemblance(objects, i, binary,
                                                            recording->options.ignore_build_id)));
        best = HW_MAX(best, resemblance.at[i]);
    }
    if (best == HW_UNLIKE)
        return mismatch(recording, binary);

    match->by_build_id = true;
    HW_TRY(hw_vec_resize(&match->objects, resemblance.count));
    for (uint32_t i = 0; i < resemblance.count; i++)
        if (resemblance.at[i] >= HW_MIN(best, HW_LIKE_NAME))
            hw_match_add(match, recording, i, resemblance.at[i] == HW_LIKE_BUILD_ID, env);
    return NULL;
}
