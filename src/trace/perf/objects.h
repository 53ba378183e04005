// The files that a recording's processes map, and which of them is a given binary.
#pragma once

#include "base/map.h"
#include "binary/binary.h"

// A place is an object and an offset in its file. Unlike an address, it is the same in every
// process. An address in no object that matters has the place 0.
enum { HW_OFFSET_BITS = 40, HW_OBJECT_BITS = 21 };
enum { HW_FIRST_MAPPED_OBJECT = 1 };

static inline uint64_t hw_place(uint32_t object, uint64_t offset)
{
    return (uint64_t)object << HW_OFFSET_BITS | offset;
}

static inline uint32_t hw_place_object(uint64_t place)
{
    return place >> HW_OFFSET_BITS & ((1u << HW_OBJECT_BITS) - 1);
}

static inline uint64_t hw_place_offset(uint64_t place)
{
    return place & (((uint64_t)1 << HW_OFFSET_BITS) - 1);
}

enum { HW_RECORDED_ID_SIZE = 20 }; // perf cuts longer build-ids, and may pad shorter ones

struct hw_object {
    const char *path;
    struct hw_build_id build_id; // from its mappings; after hw_objects_name(), else from the table
    bool is_ambiguous;           // the table has several build-ids for the path
    bool is_wanted;              // addresses in it are counted
};

// An entry of the build-id table.
struct hw_listing {
    struct hw_build_id build_id;
    uint32_t other; // another entry for the same path, or HW_NONE
};

struct hw_objects {
    HW_VEC(struct hw_object) all;
    struct hw_strings keys; // path, NUL and build-id of each
    HW_VEC(struct hw_listing) table;
    struct hw_map table_by_path; // by the hash of the path
};

hw_error *hw_objects_init(struct hw_objects *objects);
void hw_objects_free(struct hw_objects *objects);

// The object of a mapping. If it is new, it is the last of `all`.
hw_error *hw_objects_add(struct hw_objects *objects, struct hw_string path,
                         const struct hw_build_id *build_id, uint32_t *object);
hw_error *hw_objects_list(struct hw_objects *objects, struct hw_string path,
                          const struct hw_build_id *build_id);

// Gives the objects that lack a build-id the one that the table has for their path.
void hw_objects_name(struct hw_objects *objects);

bool hw_build_id_is_recorded_as(const struct hw_build_id *id, const struct hw_build_id *recorded);

bool hw_object_has_name_of(const struct hw_object *object, const struct hw_binary *binary);

// What speaks for an object being a binary, from nothing to proof.
enum hw_likeness {
    HW_UNLIKE,
    HW_LIKE_NAME_ONLY, // it has the name, but the file now at its path has another build-id
    HW_LIKE_NAME,
    HW_LIKE_FILE, // the file now at its path has the build-id
    HW_LIKE_BUILD_ID,
};

enum hw_likeness hw_object_likeness(const struct hw_objects *objects, uint32_t object,
                                    const struct hw_binary *binary, bool ignore_build_id);
