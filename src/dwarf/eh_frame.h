// .eh_frame and the exception tables (LSDAs) that it points to.
#pragma once

#include "base/cursor.h"
#include "elf/file.h"

// One function's record in .eh_frame.
struct hw_fde {
    uint64_t address;
    uint64_t lsda; // the address of its exception table, or 0
    uint32_t size;
    uint32_t offset; // of the record in the section
};
typedef HW_VEC(struct hw_fde) hw_fde_vec;

// Fills a zeroed vector, in address order and with one record for each address.
hw_error *hw_fdes_read(const struct hw_elf *elf, hw_fde_vec *fdes);

// Reads a pointer in a DW_EH_PE_ encoding. `base` is the address of the cursor's first byte. An
// indirect pointer yields the address of its slot. An unknown encoding fails the cursor.
uint64_t hw_read_eh_pointer(struct hw_cursor *cursor, uint64_t base, uint8_t encoding);

// What a CIE says. Offsets count from the start of .eh_frame.
struct hw_cie {
    uint32_t offset, end;
    uint32_t instructions; // the offset of its call frame instructions
    uint64_t code_alignment, return_register;
    int64_t data_alignment;
    const char *augmentation;
    uint64_t personality;
    uint8_t fde_encoding, lsda_encoding, personality_encoding; // DW_EH_PE_omit if absent
    bool has_augmentation_data, is_signal_frame;
};

// False if it is malformed. Its id is 0 in .eh_frame, and all ones in .debug_frame.
bool hw_cie_read(const struct hw_section *section, uint64_t offset, uint32_t wanted_id,
                 struct hw_cie *cie);

// An FDE in full.
struct hw_frame {
    struct hw_cie cie;
    struct hw_cursor instructions;
};
hw_error *hw_frame_read(const struct hw_elf *elf, const struct hw_fde *fde, struct hw_frame *frame);

struct hw_call_site {
    uint64_t start, end;
    uint64_t landing_pad; // 0 if there is none
    uint64_t action;      // 0, or one more than an offset in the action table
};

struct hw_lsda {
    HW_VEC(struct hw_call_site) sites;
    uint64_t actions;   // the address of the action table
    uint64_t types_end; // the address that type indices count back from, or 0
    uint8_t type_encoding, site_encoding;
};

// Replaces the contents of `lsda`, which starts out zeroed. `fde->lsda` is not 0.
hw_error *hw_lsda_read(const struct hw_elf *elf, const struct hw_fde *fde, struct hw_lsda *lsda);
void hw_lsda_free(struct hw_lsda *lsda);
