#include "trace/perf/maps/objects.h"

#include <sys/stat.h>

// The length of a path without the mark that the kernel adds once the file is gone or replaced.
static size_t unmarked_size(const char *path)
{
    static const char mark[] = " (deleted)";
    return strlen(path) - (hw_ends_with(path, mark) ? strlen(mark) : 0);
}

void hw_objects_free(struct hw_objects *objects)
{
    hw_vec_free(&objects->all);
    hw_strings_free(&objects->keys);
    hw_vec_free(&objects->slices);
    hw_map_free(&objects->slices_by_hash);
    hw_vec_free(&objects->table);
    hw_map_free(&objects->table_by_path);
    hw_arena_free(&objects->arena);
}

hw_error *hw_objects_add(struct hw_objects *objects, struct hw_string path,
                         const struct hw_build_id *build_id, uint32_t *object)
{
    HW_SCOPED(hw_buf_free) struct hw_buf key = {0};
    hw_buf_put(&key, path.text, path.size);
    hw_buf_putc(&key, '\0');
    hw_buf_put(&key, build_id->bytes, build_id->size);
    HW_TRY(hw_buf_check(&key));
    HW_TRY(hw_strings_add(&objects->keys, key.data, key.size, object));
    if (*object < objects->all.count)
        return NULL;
    if (*object == HW_MAX_OBJECTS)
        return hw_fail(HW_ERR_FORMAT, "more than %d mapped files, the limit", HW_MAX_OBJECTS);
    if (build_id->size) // other mappings of the path may lack it
        HW_TRY(hw_objects_list(objects, path, build_id));
    return hw_vec_push(&objects->all, {objects->keys.items.at[*object].text, *build_id});
}

uint32_t hw_object_file(struct hw_object *object, const struct hw_mmap_record *mapping)
{
    const uint64_t fields[] = {mapping->inode, mapping->generation};
    uint64_t inode =
        mapping->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID ? 0 : hw_hash(fields, sizeof fields);
    uint32_t file = 0;
    while (file < object->file_count && object->inodes[file] != inode)
        file++;
    if (file == object->file_count && file < HW_MAX_FILES)
        object->inodes[object->file_count++] = inode;
    return HW_MIN(file, HW_MAX_FILES - 1);
}

hw_error *hw_objects_flatten(struct hw_objects *objects, struct hw_slice *slice)
{
    const size_t key_size = sizeof *slice - offsetof(struct hw_slice, offset);
    uint64_t key = hw_hash(&slice->offset, key_size);
    uint32_t index = hw_map_get(&objects->slices_by_hash, key);
    if (index != HW_NONE &&
        memcmp(&objects->slices.at[index].offset, &slice->offset, key_size) == 0) {
        *slice = objects->slices.at[index];
        return NULL;
    }
    if (objects->slices.count == HW_MAX_SLICES)
        return hw_fail(HW_ERR_FORMAT, "more than %d different mappings of files, the limit",
                       HW_MAX_SLICES);
    const struct hw_slice *last = objects->slices.count ? hw_vec_last(&objects->slices) : NULL;
    slice->flat = last ? last->flat + last->size : HW_FIRST_FLAT;
    HW_TRY(hw_vec_push(&objects->slices, *slice));
    return hw_map_set(&objects->slices_by_hash, key, (uint32_t)objects->slices.count - 1);
}

hw_error *hw_objects_list(struct hw_objects *objects, struct hw_string path,
                          const struct hw_build_id *build_id)
{
    uint64_t key = hw_hash(path.text, path.size);
    uint32_t other = hw_map_get(&objects->table_by_path, key);
    if (other != HW_NONE && hw_build_id_matches(build_id, &objects->table.at[other].build_id))
        return NULL;
    HW_TRY(hw_vec_push(&objects->table, {*build_id, other}));
    return hw_map_set(&objects->table_by_path, key, (uint32_t)objects->table.count - 1);
}

static uint32_t first_listing(const struct hw_objects *objects, const char *path)
{
    return hw_map_get(&objects->table_by_path, hw_hash(path, strlen(path)));
}

hw_error *hw_objects_name(struct hw_objects *objects)
{
    HW_EACH (object, &objects->all) {
        uint32_t first = first_listing(objects, object->path);
        if (object->build_id.size == 0 && first != HW_NONE) {
            object->build_id = objects->table.at[first].build_id;
            object->is_ambiguous = objects->table.at[first].other != HW_NONE;
        }
        size_t size = unmarked_size(object->path);
        if (object->build_id.size && !object->is_ambiguous && object->path[size])
            object->path = HW_NEED(hw_arena_string(&objects->arena, object->path, size));
    }
    return NULL;
}

static bool is_listed(const struct hw_objects *objects, uint32_t at, const struct hw_build_id *id)
{
    while (at != HW_NONE && !hw_build_id_matches(id, &objects->table.at[at].build_id))
        at = objects->table.at[at].other;
    return at != HW_NONE;
}

// The kernel records a file under its real name, not that of a symbolic link.
bool hw_object_has_name_of(const struct hw_object *object, const struct hw_binary *binary)
{
    HW_AUTO(free) char *path = strndup(object->path, unmarked_size(object->path));
    const char *name = basename(path ?: object->path);
    HW_AUTO(free) char *real = realpath(binary->path, NULL);
    return strcmp(name, basename(binary->path)) == 0 || (real && strcmp(name, basename(real)) == 0);
}

// Without a build-id, only a difference in size tells namesakes apart.
static enum hw_resemblance resemblance_of_namesake(const char *path, const struct hw_binary *binary)
{
    struct stat status;
    bool differs = stat(path, &status) == 0 && (uint64_t)status.st_size != binary->image_size;
    return differs ? HW_LIKE_NAME_ONLY : HW_LIKE_NAME;
}

enum hw_resemblance hw_object_resemblance(const struct hw_objects *objects, uint32_t object,
                                          const struct hw_binary *binary, bool ignore_build_id)
{
    const struct hw_object *candidate = &objects->all.at[object];
    const struct hw_build_id *id = &binary->build_id;
    bool named = hw_object_has_name_of(candidate, binary);
    enum hw_resemblance otherwise = named && ignore_build_id ? HW_LIKE_NAME : HW_UNLIKE;
    bool is_deleted = candidate->path[unmarked_size(candidate->path)];
    uint32_t listing = first_listing(objects, candidate->path);
    if (is_deleted && candidate->build_id.size == 0 && listing == HW_NONE)
        return named ? HW_LIKE_NAME_ONLY : HW_UNLIKE;
    if (id->size == 0)
        return named ? resemblance_of_namesake(candidate->path, binary) : HW_UNLIKE;
    if (candidate->build_id.size && !candidate->is_ambiguous)
        return hw_build_id_matches(id, &candidate->build_id) ? HW_LIKE_BUILD_ID : otherwise;
    if (listing != HW_NONE)
        return is_listed(objects, listing, id) ? HW_LIKE_BUILD_ID : otherwise;

    struct hw_build_id on_disk = hw_identity_on_disk(candidate->path).build_id;
    if (hw_build_id_matches(id, &on_disk))
        return HW_LIKE_FILE;
    if (!named)
        return HW_UNLIKE;
    return on_disk.size && !ignore_build_id ? HW_LIKE_NAME_ONLY : HW_LIKE_NAME;
}
