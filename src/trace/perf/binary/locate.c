#include "trace/perf/binary/locate.h"

#include "base/remedy.h"
#include "trace/perf/recording.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

// Takes the file at the formatted path if it is right, and better than what has been found.
HW_PRINTF(3)
static hw_error *consider(struct hw_located *best, const struct hw_build_id *build_id,
                          const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *formatted;
    int size = vasprintf(&formatted, format, args);
    va_end(args);
    HW_AUTO(free) char *path = HW_NEED(size < 0 ? NULL : formatted);

    struct hw_identity identity = hw_identity_on_disk(path);
    bool is_right = identity.has_code &&
                    (build_id->size == 0 || hw_build_id_matches(&identity.build_id, build_id));
    if (is_right && (best->path.size == 0 || identity.has_symbols > best->identity.has_symbols)) {
        best->path.size = 0;
        hw_buf_puts(&best->path, path);
        best->identity = identity;
    }
    return hw_buf_check(&best->path);
}

static hw_error *search_cache(const char *root, const char *cache,
                              const struct hw_build_id *build_id, struct hw_located *located)
{
    if (!root || build_id->size == 0)
        return NULL;
    struct hw_build_id_text hex = hw_build_id_text(build_id);
    const char *id = hex.text;
    HW_TRY(consider(located, build_id, "%s%s/.build-id/%.2s/%s/elf", root, cache, id, id + 2));
    return consider(located, build_id, "%s%s/.build-id/%.2s/%s", root, cache, id, id + 2);
}

static hw_error *search_caches(const struct hw_build_id *build_id, const char *symfs,
                               struct hw_located *located)
{
    HW_TRY(search_cache(symfs, "/.debug", build_id, located));
    HW_TRY(search_cache(getenv("PERF_BUILDID_DIR"), "", build_id, located));
    return search_cache(getenv("HOME"), "/.debug", build_id, located);
}

static hw_error *search_path(const char *path, const struct hw_build_id *build_id,
                             const char *symfs, struct hw_located *located)
{
    if (symfs)
        HW_TRY(consider(located, build_id, "%s%s%s", symfs, *path == '/' ? "" : "/", path));
    // Only a build-id can tell that a file outside the container is the one that ran in it.
    return !symfs || build_id->size ? consider(located, build_id, "%s", path) : NULL;
}

hw_error *hw_locate_object(const char *path, uint32_t pid, const struct hw_build_id *build_id,
                           const char *symfs, struct hw_located *located)
{
    HW_TRY(search_path(path, build_id, symfs, located));
    if (build_id->size && *path == '/') // in a container
        HW_TRY(consider(located, build_id, "/proc/%" PRIu32 "/root%s", pid, path));
    return search_caches(build_id, symfs, located);
}

// What is wrong with a profile is left for its real reading to report.
static hw_error *search_recording(const char *path, const struct hw_build_id *build_id,
                                  const char *symfs, struct hw_located *located)
{
    struct stat status;
    if (stat(path, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return NULL;
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_perf_open(path, &input));
    HW_SCOPED(hw_recording_free) struct hw_recording recording = {0};
    const struct hw_perf_options options = {.max_samples = 1};
    hw_error_free(hw_recording_read(&recording, path, input, NULL, &options,
                                    &(struct hw_env){hw_choose_threads(0)}));
    HW_EACH (object, &recording.objects.all)
        if (object->build_id.size == 0 || hw_build_id_matches(build_id, &object->build_id))
            HW_TRY(search_path(object->path, build_id, symfs, located));
    return NULL;
}

hw_error *hw_locate_code_of(const char *debug_file, const struct hw_build_id *build_id,
                            const char *const *profiles, size_t profile_count, const char *symfs,
                            struct hw_located *located)
{
    const char *suffix = strrchr(basename(debug_file), '.');
    if (suffix)
        HW_TRY(consider(located, build_id, "%.*s", (int)(suffix - debug_file), debug_file));
    HW_TRY(search_caches(build_id, symfs, located));
    for (size_t i = 0; i < profile_count && located->path.size == 0; i++)
        HW_TRY(search_recording(profiles[i], build_id, symfs, located));
    if (located->path.size)
        return NULL;
    return hw_suggest(
        HW_REMEDY_DEBUG_FILE | HW_REMEDY_SYMFS,
        hw_fail(HW_ERR_UNSUPPORTED,
                "%s is a separate debug file and holds no code, and no program with its "
                "build-id %s is beside it, at a recorded path or in perf's build-id cache; name "
                "the program itself and give this as its debug file",
                debug_file, hw_build_id_text(build_id).text));
}
