// The verifier must notice damage. This program rewrites a part of itself, and then does some.
#include "unit.h"

#include "rewrite/build.h"
#include "rewrite/verify/verify.h"

#include <dwarf.h>

enum { FUNCS = 400, TRIES = 20 };

struct rewrite {
    struct hw_env env;
    struct hw_binary *binary;
    struct hw_cfgs cfgs;
    struct hw_counts counts;
    struct hw_layout layout;
    struct hw_rewritten result;
    struct hw_build build;
};

static hw_error *verify(const struct hw_build *build)
{
    return hw_verify(build->map.binary, build->image.file.data, build->image.file.size, &build->map,
                     &(struct hw_env){1});
}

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
    assert_ok(hw_build_file(&it.cfgs, &it.layout, &it.env, &it.build, &it.result));
    assert_ok(verify(&it.build));
    *state = &it;
    return 0;
}

static struct hw_build *build_of(void **state)
{
    if (!*state)
        skip();
    return &((struct rewrite *)*state)->build;
}

static void assert_noticed(struct hw_build *build, size_t offset, char flip)
{
    build->image.file.data[offset] ^= flip;
    assert_fails_with(verify(build), "the check of the new file failed");
    build->image.file.data[offset] ^= flip;
}

static size_t offset_of(const struct hw_build *build, uint64_t address)
{
    if (address >= build->image.code_address)
        return address - build->image.code_address + build->image.code_offset;
    const struct hw_section *section = hw_section_at(build->map.binary, address);
    return address - section->address + section->header->sh_offset;
}

TEST(a_changed_instruction)
{
    struct hw_build *build = build_of(state);
    uint64_t seed = 1;
    for (int tries = 0; tries < TRIES;) {
        const struct hw_copy *copy =
            &build->map.copies.at[next_random(&seed) % build->map.copies.count];
        const struct hw_copied_insn *insn = &copy->insns.at[next_random(&seed) % copy->insns.count];
        if (insn->role != HW_ROLE_PLAIN) // a jump that nothing leads to may do anything
            continue;
        assert_noticed(build, offset_of(build, copy->address + insn->offset + insn->size - 1),
                       0x40);
        tries++;
    }
}

TEST(an_inverted_branch_a_wrong_way_in_and_a_stray_write)
{
    struct hw_build *build = build_of(state);
    int branches = 0, detours = 0;
    HW_EACH (copy, &build->map.copies) {
        HW_EACH (insn, &copy->insns) {
            size_t offset = offset_of(build, copy->address + insn->offset);
            if ((build->image.file.data[offset] & 0xf0) == 0x70 && branches++ < 5)
                assert_noticed(build, offset, 1);
        }
        if (copy->detours.count && detours++ < 5)
            assert_noticed(build,
                           offset_of(build, copy->original.address + copy->detours.at[0]) + 2, 1);
    }
    assert_true(branches >= 5 && detours >= 5);
    const char *const sections[] = {".rodata", ".text", ".data.rel.ro", ".rela.dyn", ".init_array"};
    HW_EACH_OF (name, sections, HW_COUNT(sections))
        assert_noticed(build, hw_image_section(&build->image, *name)->header.sh_offset + 1, 1);
}

TEST(damage_to_inlined_and_promoted_calls)
{
    struct hw_build *build = build_of(state);
    int tried[HW_ROLE_ADDED] = {0};
    HW_EACH (copy, &build->map.copies) {
        HW_EACH (insn, &copy->insns) {
            bool is_new = insn->inlined
                              ? insn->role == HW_ROLE_PLAIN || insn->role == HW_ROLE_RESUME
                              : insn->role == HW_ROLE_GUARD;
            if (is_new && tried[insn->role]++ < 3)
                assert_noticed(
                    build, offset_of(build, copy->address + insn->offset + insn->size - 1), 0x40);
        }
    }
    assert_true(tried[HW_ROLE_PLAIN] && tried[HW_ROLE_RESUME] && tried[HW_ROLE_GUARD]);
}

TEST(a_pointer_that_was_missed)
{
    struct hw_build *build = build_of(state);
    const struct hw_section *section = hw_section_named(build->map.binary, ".rela.dyn");
    struct hw_relocs relocs = hw_section_relocs(section);
    Elf64_Rela *now = (Elf64_Rela *)(build->image.file.data + section->header->sh_offset);
    int tried = 0;
    for (size_t i = 0; i < relocs.count && tried < 3; i++) {
        const struct hw_copy *copy = hw_copy_at(&build->map, (uint64_t)now[i].r_addend);
        if (!copy || copy->address != (uint64_t)now[i].r_addend)
            continue;
        now[i].r_addend = relocs.at[i].r_addend;
        assert_fails_with(verify(build), "the pointer that was left behind");
        now[i].r_addend = (int64_t)copy->address;
        tried++;
    }
    assert_true(tried > 0);
}

TEST(a_changed_unwind_rule)
{
    struct hw_build *build = build_of(state);
    const struct hw_buf *file = &build->image.file;
    HW_AUTO(hw_binary_close) struct hw_binary *out = NULL;
    assert_ok(hw_binary_from_memory("out", file->data, file->size, &(struct hw_env){1}, &out));
    int tried = 0;
    HW_EACH (fde, &out->fdes) {
        struct hw_frame frame;
        assert_ok(hw_frame_read(out->elf, fde, &frame));
        const char *rules = (const char *)frame.instructions.data + frame.instructions.offset;
        if (hw_copy_at(&build->map, fde->address) && hw_cursor_left(&frame.instructions) >= 24 &&
            rules[1] == DW_CFA_def_cfa_offset && tried++ < 5)
            assert_noticed(build, (size_t)(rules - file->data) + 2, 8);
    }
    assert_true(tried > 0);
}

TEST(changed_headers_and_loader_tables)
{
    struct hw_build *build = build_of(state);
    const struct hw_image *image = &build->image;
    assert_noticed(build, offsetof(Elf64_Ehdr, e_entry), 1);
    for (size_t i = 0; i < image->segments.count; i++)
        assert_noticed(
            build, image->header.e_phoff + i * sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, p_vaddr),
            8);
    const char *const tables[] = {".dynamic", ".dynsym", ".dynstr", ".gnu.hash"};
    HW_EACH_OF (name, tables, HW_COUNT(tables))
        assert_noticed(build, hw_image_section(image, *name)->header.sh_offset + 32, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_changed_instruction),
        cmocka_unit_test(an_inverted_branch_a_wrong_way_in_and_a_stray_write),
        cmocka_unit_test(damage_to_inlined_and_promoted_calls),
        cmocka_unit_test(a_pointer_that_was_missed),
        cmocka_unit_test(a_changed_unwind_rule),
        cmocka_unit_test(changed_headers_and_loader_tables),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
