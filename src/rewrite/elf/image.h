// The output file as it is put together: the loaded part of the input, each byte at its old
// address; then the new segments; then the sections that are not loaded. The calls below are in the
// order in which they are made. A zeroed image is empty.
#pragma once

#include "base/output.h"
#include "elf/file.h"

struct hw_out_section {
    const char *name;
    Elf64_Shdr header;
    const void *data; // of one that is not loaded
    uint32_t input;   // its index in the input, or 0
    uint64_t rank;    // for putting the headers in order
    void *owned;      // `data`, unless that is the input's
    // What is appended to `data`, and changes to it, which so is copied only once.
    struct hw_buf added, patches;
};

struct hw_image {
    const struct hw_elf *input;
    Elf64_Ehdr header;
    HW_VEC(Elf64_Phdr) segments;
    HW_VEC(struct hw_out_section) sections;
    HW_VEC(uint16_t) index_of; // the number that each section of the input has now, or 0

    struct hw_buf file;
    // The input's bytes from the offset `shift_start` on lie `shift` further on in the file.
    uint64_t shift_start, shift;
    // As large as .bss, so these bytes of `file` are never touched. On the disk they are zeros.
    uint64_t hole_start, hole_end;
    Elf64_Phdr filler; // a PT_LOAD for the hole, if it needs one
    // The segment for code and unwind tables starts here, and grows with the file.
    uint64_t code_offset, code_address, code_alignment;
    uint64_t data_offset, data_address;
};

struct hw_placement {
    // Of the code's address and offset; 0 for a page. The code's last such unit is mapped whole.
    uint64_t alignment;
    // Of writable zeros, if any are wanted.
    uint64_t data_size;
};

// Copies what is loaded of `input`, which may then be patched.
hw_error *hw_image_begin(struct hw_image *image, const struct hw_elf *input);
// Chooses the addresses of the new segments. What is appended to `file` from now on is loaded.
hw_error *hw_image_place(struct hw_image *image, struct hw_placement placement);
// Declares the bytes from the address `start` to the end of the file as a section. strip keeps
// nothing else.
hw_error *hw_image_add_loaded(struct hw_image *image, const char *name, uint64_t flags,
                              uint64_t start, uint64_t alignment);
// Keeps a loaded section, if there is one, as plain bytes: another is to take its name.
void hw_image_retire(struct hw_image *image, const char *name, const char *new_name);
// Takes out a section that is not loaded, if there is one.
void hw_image_drop(struct hw_image *image, const char *name);
// Ends the loaded part, and gives all sections so far their final numbers.
hw_error *hw_image_close_segments(struct hw_image *image);
// Takes over `data`, and leaves it empty. The section replaces one of the same name.
hw_error *hw_image_add_unloaded(struct hw_image *image, const char *name, Elf64_Shdr header,
                                struct hw_buf *data);
// `patches` has pairs of 32-bit numbers: an offset, and what goes there.
void hw_patches_apply(char *bytes, size_t size, const struct hw_buf *patches);
// Appends the sections that are not loaded, and writes the headers.
hw_error *hw_image_put_sections(struct hw_image *image);
// The same, and then a new build-id.
hw_error *hw_image_finish(struct hw_image *image);
hw_error *hw_image_write(const struct hw_image *image, struct hw_output *output);
void hw_image_free(struct hw_image *image);

// Gives a dynamic tag a value. False if the input has neither the tag nor room for it.
bool hw_image_set_dynamic(struct hw_image *image, int64_t tag, uint64_t value);

// The first section of that name, or NULL.
struct hw_out_section *hw_image_section(const struct hw_image *image, const char *name);

// The byte that is at `offset` in the input, until something is appended to the file.
static inline uint8_t *hw_image_input(const struct hw_image *image, uint64_t offset)
{
    return (uint8_t *)image->file.data + offset + (offset >= image->shift_start ? image->shift : 0);
}

// The address of the next byte that is appended to the file.
static inline uint64_t hw_image_next_address(const struct hw_image *image)
{
    return image->code_address + image->file.size - image->code_offset;
}

// Pads the file, and returns hw_image_next_address().
static inline uint64_t hw_image_align(struct hw_image *image, uint64_t alignment)
{
    hw_buf_fill(&image->file, 0, -image->file.size % alignment);
    return hw_image_next_address(image);
}

// For hw_image_close_segments(): completes the program headers.
hw_error *hw_image_end_segments(struct hw_image *image);
