// Refuses the binaries in which no code can safely move.
#include "program/bat.h"
#include "rewrite/analyze/runtimes.h"
#include "rewrite/rewrite.h"

// Whether a loaded section is where its segment puts it.
static bool is_mapped(const struct hw_binary *binary, const struct hw_section *section)
{
    HW_EACH (segment, &binary->segments) {
        uint64_t offset = section->address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_filesz &&
            section->size <= segment->p_filesz - offset)
            return section->header->sh_offset == segment->p_offset + offset;
    }
    return false;
}

// Android has formats of its own. Any other section of such a name is plain data.
static bool is_known_reloc_type(uint32_t type)
{
    return type == SHT_RELA || type == SHT_RELR || type == SHT_PROGBITS;
}

// The file is put together anew from what its headers describe, so they have to describe it all.
static hw_error *check_headers(const struct hw_binary *binary)
{
    uint64_t end = binary->header->e_shoff + binary->sections.count * sizeof(Elf64_Shdr);
    bool has_code = false;
    HW_EACH (segment, &binary->segments) {
        bool is_only_zeros = segment->p_type == PT_LOAD && segment->p_filesz == 0;
        if (segment->p_offset > (is_only_zeros ? INT32_MAX : binary->image_size) ||
            (!is_only_zeros && segment->p_filesz > binary->image_size - segment->p_offset))
            return hw_fail(HW_ERR_FORMAT, "%s: a segment lies outside the file", binary->path);
        if (segment->p_type == PT_LOAD && (segment->p_vaddr | segment->p_memsz) > INT32_MAX)
            return hw_fail(HW_ERR_UNSUPPORTED,
                           "%s reaches past 2 GiB, too far for new code to refer to the old",
                           binary->path);
        end = HW_MAX(end, segment->p_offset + segment->p_filesz);
    }
    HW_EACH (section, &binary->sections) {
        if (!section->data || section->size == 0)
            continue;
        if (section->header->sh_flags & SHF_ALLOC && !is_mapped(binary, section))
            return hw_fail(HW_ERR_FORMAT, "%s: section %s is not where the program headers put it",
                           binary->path, section->name);
        if (section->header->sh_flags & SHF_ALLOC && hw_starts_with(section->name, ".rel") &&
            !is_known_reloc_type(section->header->sh_type))
            return hw_fail(HW_ERR_UNSUPPORTED,
                           "%s: the relocations in %s are packed in an unknown way", binary->path,
                           section->name);
        has_code |= hw_section_is_code(section);
        end = HW_MAX(end, section->header->sh_offset + section->size);
    }
    if (!has_code)
        return hw_fail(HW_ERR_FORMAT, "%s has no code", binary->path);
    while (end < binary->image_size && binary->image[end] == 0)
        end++;
    if (end < binary->image_size)
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s has data appended at offset 0x%" PRIx64
                       ", which would be lost; optimize it before that is added",
                       binary->path, end);
    return NULL;
}

hw_error *hw_check_rewritable(const struct hw_binary *binary)
{
    if (hw_section_named(binary, HW_COUNTING_SECTION))
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s is instrumented; its counts are a profile of the original, so use that",
                       binary->path);
    if (binary->is_rewritten)
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s is already optimized; if you have its original, convert a profile to "
                       "fdata or YAML, and optimize the original with that",
                       binary->path);
    HW_TRY(hw_check_runtime(binary));
    return check_headers(binary);
}
