// The verifier must notice damage. This program rewrites a part of itself, and then does some.
#include "unit.h"

#include "rewrite/plan.h"

#include <dwarf.h>

enum { FUNCS = 60, TRIES = 40 };

struct rewrite {
    struct hw_env env;
    struct hw_binary *binary;
    struct hw_cfgs cfgs;
    struct hw_counts counts;
    struct hw_layout layout;
    struct hw_rewritten result;
    struct hw_plan plan;
};

static int set_up(void **state)
{
    static struct rewrite it = {.env.threads = 1};
    assert_ok(hw_binary_open_headers("/proc/self/exe", NULL, &it.binary));
    assert_ok(hw_binary_analyse(it.binary, &it.env));
    if (it.binary->arch != &hw_arch_x86_64)
        return 0;
    uint32_t funcs[FUNCS];
    for (size_t i = 0; i < FUNCS; i++)
        funcs[i] = (uint32_t)(it.binary->funcs.count * i / FUNCS);
    assert_ok(hw_cfgs_init(&it.cfgs, it.binary, NULL));
    assert_ok(hw_counts_init(&it.counts, &it.cfgs, funcs, FUNCS, &it.env));
    assert_ok(hw_layout_shuffle(&it.layout, &it.counts, 1));
    it.plan = (struct hw_plan){it.binary, &it.cfgs, &it.env};
    assert_ok(hw_plan_run(&it.plan, &it.layout, &it.result));
    assert_ok(hw_verify(&it.plan));
    *state = &it;
    return 0;
}

static struct hw_plan *plan_of(void **state)
{
    if (!*state)
        skip();
    return &((struct rewrite *)*state)->plan;
}

static void assert_noticed(struct hw_plan *plan, size_t offset, char flip)
{
    plan->image.file.data[offset] ^= flip;
    assert_fails_with(hw_verify(plan), "the check of the new file failed");
    plan->image.file.data[offset] ^= flip;
}

static size_t new_offset(const struct hw_plan *plan, uint64_t address)
{
    return address - plan->image.code_address + plan->image.code_offset;
}

TEST(a_changed_instruction)
{
    struct hw_plan *plan = plan_of(state);
    uint64_t seed = 1;
    for (int tries = 0; tries < TRIES;) {
        const struct hw_body *body = &plan->bodies.at[next_random(&seed) % plan->bodies.count];
        const struct hw_step *step =
            hw_body_moves(body) ? &body->steps.at[next_random(&seed) % body->steps.count] : NULL;
        if (!step || step->kind == HW_OP_JUMP) // one that nothing leads to may do anything
            continue;
        assert_noticed(plan, new_offset(plan, body->address + step->offset + step->size - 1), 0x40);
        tries++;
    }
}

TEST(an_inverted_branch_a_wrong_way_in_and_a_stray_write)
{
    struct hw_plan *plan = plan_of(state);
    int branches = 0, detours = 0;
    HW_EACH_MOVED (body, plan) {
        HW_EACH (step, &body->steps)
            if (step->kind == HW_OP_BRANCH && branches++ < 5)
                assert_noticed(
                    plan,
                    new_offset(plan, body->address + step->offset + (step->size == HW_LONG_SIZE)),
                    1);
        if (body->detours.count && detours++ < 5)
            assert_noticed(plan,
                           hw_input_offset(plan, body->code.address + body->detours.at[0]) + 2, 1);
    }
    assert_true(branches >= 5 && detours >= 5);
    assert_noticed(plan, hw_section_named(plan->binary, ".rodata")->header->sh_offset + 1, 1);
}

TEST(a_changed_unwind_rule)
{
    struct hw_plan *plan = plan_of(state);
    const Elf64_Shdr *frames = &hw_image_section(&plan->image, ".eh_frame")->header;
    int tried = 0;
    HW_EACH_MOVED (body, plan) {
        if (body->cfi.size < 24 || body->cfi.data[1] != DW_CFA_def_cfa_offset || tried++ >= 5)
            continue;
        const char *found = NULL,
                   *end = plan->image.file.data + frames->sh_offset + frames->sh_size;
        for (const char *at = plan->image.file.data + frames->sh_offset;
             (at = memmem(at, (size_t)(end - at), body->cfi.data, body->cfi.size)); at++)
            found = at; // the copies come last
        assert_non_null(found);
        assert_noticed(plan, (size_t)(found - plan->image.file.data) + 2, 8);
    }
    assert_true(tried > 0);
}

TEST(changed_headers_and_loader_tables)
{
    struct hw_plan *plan = plan_of(state);
    const struct hw_image *image = &plan->image;
    assert_noticed(plan, offsetof(Elf64_Ehdr, e_entry), 1);
    for (size_t i = 0; i < image->segments.count; i++)
        assert_noticed(
            plan, image->header.e_phoff + i * sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, p_vaddr),
            8);
    const char *const tables[] = {".dynamic", ".dynsym", ".dynstr", ".gnu.hash"};
    HW_EACH_OF (name, tables, HW_COUNT(tables))
        assert_noticed(plan, hw_image_section(image, *name)->header.sh_offset + 32, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_changed_instruction),
        cmocka_unit_test(an_inverted_branch_a_wrong_way_in_and_a_stray_write),
        cmocka_unit_test(a_changed_unwind_rule),
        cmocka_unit_test(changed_headers_and_loader_tables),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
