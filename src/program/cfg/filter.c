// perf2bolt's --funcs and --skip-funcs.
#include "program/cfg/builder.h"
#include "program/names.h"

#include <regex.h>

static hw_error *exclude(struct hw_cfg_builder *builder, const char *patterns, bool if_matching)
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
    HW_EACH (func, &builder->pending) {
        text.size = 0;
        hw_put_func_name(&text, builder->binary, func->cfg->func);
        func->cfg->is_excluded |=
            (regexec(&pattern, hw_buf_text(&text), 0, NULL, 0) == 0) == if_matching;
    }
    regfree(&pattern);
    return hw_buf_check(&text);
}

hw_error *hw_exclude_by_name(struct hw_cfg_builder *builder)
{
    HW_TRY(exclude(builder, builder->cfgs->options.only_funcs, false));
    return exclude(builder, builder->cfgs->options.skip_funcs, true);
}
