// perf2bolt's --funcs and --skip-funcs.
#include "program/cfg/draft.h"
#include "program/names.h"

#include <regex.h>

static bool matches(const regex_t *pattern, const char *name)
{
    return regexec(pattern, name, 0, NULL, 0) == 0;
}

static hw_error *refuse(struct hw_cfg_builder *builder, const char *patterns, bool if_matching)
{
    if (!patterns)
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    hw_buf_puts(&text, "^(");
    for (const char *c = patterns; *c; c++)
        hw_buf_putc(&text, *c == ',' ? '|' : *c);
    hw_buf_puts(&text, ")$");
    regex_t pattern;
    if (regcomp(&pattern, hw_buf_text(&text), REG_EXTENDED | REG_NOSUB) != 0)
        return hw_fail(HW_ERR_USAGE, "'%s' is not a list of regular expressions", patterns);
    HW_EACH (draft, &builder->drafts) {
        text.size = 0;
        hw_put_func_name(&text, builder->binary, draft->id);
        if (matches(&pattern, hw_buf_text(&text)) == if_matching) {
            hw_draft_refuse(draft, HW_REFUSAL_SKIPPED);
            draft->is_excluded = true;
        }
    }
    regfree(&pattern);
    return hw_buf_check(&text);
}

hw_error *hw_refuse_by_name(struct hw_cfg_builder *builder)
{
    HW_TRY(refuse(builder, builder->cfgs->options.only_funcs, false));
    return refuse(builder, builder->cfgs->options.skip_funcs, true);
}
