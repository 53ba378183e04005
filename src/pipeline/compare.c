#include "pipeline/compare.h"

#include "base/map.h"
#include "measure/program.h"
#include "overlay/mount.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#define BLANKS " \t"
#define SHELL_MARKS "\n\"#$&'()*;<=>?[\\]`{|}~!"

struct comparison {
    struct hw_contender contenders[2];
    struct hw_overlay overlay;
    struct hw_cached cached;
    struct hw_arena arena;
};

static void close_comparison(struct comparison *comparison)
{
    hw_cached_free(&comparison->cached);
    hw_overlay_close(&comparison->overlay);
    hw_arena_free(&comparison->arena);
}

static hw_error *enter_overlay(struct comparison *comparison, const char *dir,
                               const char *const *command, const struct hw_env *env)
{
    struct hw_overlay *overlay = &comparison->overlay;
    size_t stale;
    HW_TRY(hw_overlay_open(overlay, dir));
    HW_TRY(hw_overlay_keep_current(overlay, false, env, &stale));
    if (!overlay->files.count)
        return hw_fail(HW_ERR_MISMATCH, "no verdict: %s has no file that can be used", dir);
    const char *dirs[2];
    HW_TRY(hw_cached_copy(&comparison->cached, overlay, dirs));
    comparison->contenders[0] =
        (struct hw_contender){"the command as installed", {command, overlay, dirs[0]}};
    comparison->contenders[1] =
        (struct hw_contender){"the optimized command", {command, overlay, dirs[1]}};
    return NULL;
}

// The parts of `line` between `separators`, and then a NULL.
static hw_error *split(struct hw_arena *arena, const char *line, const char *separators,
                       const char ***words)
{
    char *rest = HW_NEED(hw_arena_printf(arena, "%s", line));
    *words = HW_NEED(hw_arena_new(arena, const char *, strlen(line) + 1));
    for (const char **word = *words; (*word = strtok_r(rest, separators, &rest));)
        word++;
    return NULL;
}

// A shell's own start would dilute the ratio, so two plain commands go without one.
static hw_error *make_commands(struct comparison *comparison, const char *const lines[2])
{
    const char **words[2];
    bool needs_shell = false;
    for (unsigned side = 0; side < 2; side++) {
        HW_TRY(split(&comparison->arena, lines[side], BLANKS, &words[side]));
        if (!words[side][0])
            return hw_fail(HW_ERR_USAGE, "a command is empty");
        HW_AUTO(free) char *program = hw_find_program(words[side][0]);
        needs_shell |= !program || strpbrk(lines[side], SHELL_MARKS);
    }
    for (unsigned side = 0; side < 2; side++) {
        const char *shell[] = {"/bin/sh", "-c", lines[side], NULL};
        const char *name = HW_NEED(hw_arena_printf(&comparison->arena, "'%s'", lines[side]));
        if (needs_shell)
            words[side] = HW_NEED(hw_arena_copy(&comparison->arena, shell, 1, sizeof shell));
        comparison->contenders[side] = (struct hw_contender){name, {words[side]}};
    }
    return NULL;
}

static bool is_elf(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    char magic[SELFMAG];
    HW_SCOPED(hw_fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static hw_error *add_code(struct hw_strings *code, const char *path)
{
    HW_AUTO(free) char *resolved = is_elf(path) ? realpath(path, NULL) : NULL;
    uint32_t unused;
    return resolved ? hw_strings_add(code, resolved, strlen(resolved), &unused) : NULL;
}

// If `dir` is an overlay, one command uses its files, and the other presumably the originals.
static hw_error *add_overlay(struct comparison *comparison, const char *dir)
{
    HW_SCOPED(hw_overlay_close) struct hw_overlay overlay = {0};
    hw_error_free(hw_overlay_open(&overlay, dir));
    HW_EACH (file, &overlay.files)
        if (is_elf(file->path))
            HW_TRY(hw_cached_add(&comparison->cached, file->path));
    return overlay.files.count ? hw_cached_add(&comparison->cached, dir) : NULL;
}

// The programs and libraries that a line names.
static hw_error *find_code(struct comparison *comparison, const char *line, struct hw_strings *code)
{
    const char **words;
    HW_TRY(split(&comparison->arena, line, BLANKS SHELL_MARKS ":", &words));
    for (; *words; words++) {
        HW_AUTO(free) char *program = hw_find_program(*words);
        HW_TRY(add_code(code, program ?: *words));
        HW_TRY(add_overlay(comparison, *words));
    }
    return NULL;
}

// A file that both commands use has the same luck in both, so it can stay in the cache.
static hw_error *enter_lines(struct comparison *comparison, const char *const lines[2])
{
    HW_SCOPED(hw_strings_free) struct hw_strings first = {0}, second = {0};
    struct hw_strings *code[] = {&first, &second};
    HW_TRY(make_commands(comparison, lines));
    for (unsigned side = 0; side < 2; side++)
        HW_TRY(find_code(comparison, lines[side], code[side]));
    for (unsigned side = 0; side < 2; side++)
        HW_EACH (path, &code[side]->items)
            if (hw_strings_find(code[!side], path->text, path->size) == HW_NONE)
                HW_TRY(hw_cached_add(&comparison->cached, path->text));
    return NULL;
}

hw_error *hw_compare(const struct hw_compare_request *request,
                     const struct hw_interrupts *interrupts, const struct hw_env *env,
                     struct hw_race_result *result)
{
    HW_SCOPED(close_comparison) struct comparison comparison = {0};
    HW_EACH_OF (path, request->recache, request->recache_count)
        HW_TRY(hw_cached_add(&comparison.cached, *path));
    HW_TRY(request->dir ? enter_overlay(&comparison, request->dir, request->command, env)
                        : enter_lines(&comparison, request->lines));
    return hw_race(comparison.contenders, &request->race, &comparison.cached, interrupts, env,
                   result);
}
