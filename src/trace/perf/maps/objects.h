// The files that a recording's processes map, and which of them is a given binary.
#pragma once

#include "base/map.h"
#include "base/sort.h"
#include "program/binary.h"
#include "trace/perf/format.h"

// The mapped slices of all objects are laid end to end, and a flat address is a position in that
// row. So unlike a virtual address, it is the same in every process, and it is small.
enum {
    HW_FLAT_OUTSIDE = 1, // in no object that is wanted
    HW_FLAT_UNKNOWN,
    HW_FIRST_FLAT,
};

struct hw_slice {
    uint64_t flat, offset, size;
    uint32_t object;
    uint32_t file; // of the object
};
typedef HW_VEC(struct hw_slice) hw_slice_vec; // by rising flat address

// The slice that a flat address is in, or NULL.
static inline const struct hw_slice *hw_slice_at(const hw_slice_vec *slices, uint64_t flat)
{
    size_t rank = hw_rank(slices->at, slices->count, flat, flat);
    const struct hw_slice *slice = rank ? &slices->at[rank - 1] : NULL;
    return slice && flat - slice->flat < slice->size ? slice : NULL;
}

// With these limits, flat addresses leave the top bits of a number free.
enum { HW_MAX_OBJECTS = 1 << 20, HW_MAX_SLICES = 1 << 24 };
#define HW_MAX_MAPPING ((uint64_t)1 << 36)

// A path may be several files in one recording, as when a program is rebuilt or runs in several
// containers. Later ones are taken for the last of these.
enum { HW_MAX_FILES = 8 };

struct hw_object {
    const char *path;            // without a build-id, it keeps the kernel's " (deleted)"
    struct hw_build_id build_id; // from its mappings; after hw_objects_name(), else from the table
    uint64_t inodes[HW_MAX_FILES]; // with their generations, hashed
    uint32_t file_count;
    uint32_t pid;      // that mapped it first; the path is as that process sees it
    bool is_ambiguous; // the table has several build-ids for the path
    bool is_wanted;    // addresses in it are counted
};

// An entry of the build-id table.
struct hw_listed_id {
    struct hw_build_id build_id;
    uint32_t other; // another entry for the same path, or HW_NONE
};

struct hw_objects {
    HW_VEC(struct hw_object) all;
    struct hw_strings keys; // path, NUL and build-id of each
    hw_slice_vec slices;
    struct hw_map slices_by_hash;
    HW_VEC(struct hw_listed_id) table;
    struct hw_map table_by_path; // by the hash of the path
    struct hw_arena arena;
};

void hw_objects_free(struct hw_objects *objects);

// The object of a mapping. If it is new, it is the last of `all`.
hw_error *hw_objects_add(struct hw_objects *objects, struct hw_string path,
                         const struct hw_build_id *build_id, uint32_t *object);
// The number of the object's file that a mapping is of.
uint32_t hw_object_file(struct hw_object *object, const struct hw_mmap_record *mapping);
hw_error *hw_objects_list(struct hw_objects *objects, struct hw_string path,
                          const struct hw_build_id *build_id);

// Sets the flat address of a slice.
hw_error *hw_objects_flatten(struct hw_objects *objects, struct hw_slice *slice);

// Gives the objects that lack a build-id the one that the table has for their path.
hw_error *hw_objects_name(struct hw_objects *objects);

bool hw_object_has_name_of(const struct hw_object *object, const struct hw_binary *binary);

// What speaks for an object being a binary, from nothing to proof.
enum hw_resemblance {
    HW_UNLIKE,
    HW_LIKE_NAME_ONLY, // it has the name, but the file now at its path is another one
    HW_LIKE_NAME,
    HW_LIKE_FILE, // the file now at its path has the build-id
    HW_LIKE_BUILD_ID,
};

enum hw_resemblance hw_object_resemblance(const struct hw_objects *objects, uint32_t object,
                                          const struct hw_binary *binary, bool ignore_build_id);
