#include "bolt/namer.h"

hw_error *hw_namer_init(struct hw_namer *namer, const struct hw_binary *binary,
                        struct hw_profile *profile)
{
    *namer = (struct hw_namer){.binary = binary, .profile = profile};
    return hw_vec_resize(&namer->known, binary->funcs.count);
}

hw_error *hw_namer_enter_new(struct hw_namer *namer, uint32_t func)
{
    uint32_t index;
    namer->name.size = 0;
    hw_put_func_name(&namer->name, namer->binary, func);
    HW_TRY(hw_buf_check(&namer->name));
    HW_TRY(hw_strings_add(&namer->profile->funcs, namer->name.data, namer->name.size, &index));
    namer->known.at[func] = index + 1;
    return NULL;
}

void hw_namer_free(struct hw_namer *namer)
{
    hw_vec_free(&namer->known);
    hw_buf_free(&namer->name);
}

hw_error *hw_find_named_funcs(const struct hw_binary *binary, const struct hw_profile *profile,
                              hw_u32_vec *funcs)
{
    HW_SCOPED(hw_name_index_free) struct hw_name_index index = {0};
    HW_TRY(hw_name_index_build(binary, &index));
    HW_EACH (name, &profile->funcs.items)
        HW_TRY(hw_vec_push(funcs, hw_name_index_find(&index, name->text)));
    return NULL;
}
