#include "pipeline/report.h"

#include "report/report.h"
#include "report/views/listing.h"

static hw_error *load_untranslated(struct hw_loaded *loaded, struct hw_sources sources,
                                   const struct hw_env *env)
{
    sources.options.untranslated = true;
    return sources.profiles.count ? hw_load(loaded, &sources, env)
                                  : hw_load_target(&loaded->target, &sources, env);
}

static hw_error *count_untranslated(struct hw_feedback *feedback)
{
    const struct hw_binary *binary = feedback->target->binary;
    if (binary->is_rewritten && (hw_may_be_stale(feedback) || hw_target_bat(feedback->target)))
        return hw_fail(HW_ERR_MISMATCH,
                       "%s is an optimized binary, and %s describes the one that it was made from: "
                       "give that binary, or a recording of this one",
                       binary->path, feedback->name);
    return hw_feedback_count(feedback);
}

hw_error *hw_report_feedback(struct hw_feedback *feedback, enum hw_report_form form, size_t top,
                             struct hw_buf *text)
{
    const struct hw_target *target = feedback->target;
    HW_TRY(count_untranslated(feedback));
    HW_SCOPED(hw_report_free)
    struct hw_report report = {
        .binary = target->binary,
        .debug_file = target->options.binary.debug_file,
        .counts = &feedback->counts,
        .stats = &feedback->intake.attributed,
        .may_be_stale = hw_may_be_stale(feedback),
        .env = target->env,
    };
    HW_TRY(hw_report_build(&report));
    return (form == HW_REPORT_HTML   ? hw_report_write_html
            : form == HW_REPORT_JSON ? hw_report_write_json
                                     : hw_report_write_text)(&report, top, text);
}

hw_error *hw_report_sources(const struct hw_sources *sources, enum hw_report_form form, size_t top,
                            const struct hw_env *env, struct hw_buf *text)
{
    HW_SCOPED(hw_loaded_free) struct hw_loaded loaded = {0};
    HW_TRY(load_untranslated(&loaded, *sources, env));
    return hw_report_feedback(&loaded.feedback, form, top, text);
}

hw_error *hw_list_func(const struct hw_sources *sources, const char *name, bool as_dot,
                       const struct hw_env *env, struct hw_buf *text)
{
    HW_SCOPED(hw_loaded_free) struct hw_loaded loaded = {0};
    struct hw_target *target = &loaded.target;
    HW_TRY(load_untranslated(&loaded, *sources, env));
    if (sources->profiles.count)
        HW_TRY(count_untranslated(&loaded.feedback));

    HW_SCOPED(hw_labels_close) struct hw_labels labels = {0};
    uint32_t func;
    HW_TRY(hw_labels_open(&labels, target->binary, target->options.binary.debug_file));
    HW_TRY(hw_find_func(&labels, name, env, &func));

    HW_SCOPED(hw_counts_free) struct hw_counts zeros = {0};
    const struct hw_func_counts *counts = hw_counts_of(&loaded.feedback.counts, func);
    if (!counts) {
        HW_TRY(hw_counts_init(&zeros, &target->cfgs, &func, 1, env));
        counts = hw_counts_of(&zeros, func);
    }
    HW_SCOPED(hw_listing_free)
    struct hw_listing listing = {&labels, counts, loaded.feedback.counts.kind};
    HW_TRY(hw_listing_add_probes(&listing));
    return (as_dot ? hw_listing_write_dot : hw_listing_write_text)(&listing, text);
}
