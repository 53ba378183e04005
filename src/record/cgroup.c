#include "record/cgroup.h"

#include "base/buf.h"

#include <fts.h>
#include <stdio.h>

enum { DEEPEST = 10 };

static bool match(struct hw_buf *folder, const char *name, glob_t *found)
{
    size_t size = folder->size;
    hw_buf_printf(folder, "%s/cgroup.procs", name);
    globfree(found);
    bool is_found = glob(hw_buf_text(folder), GLOB_NOESCAPE, NULL, found) == 0;
    folder->size = size;
    for (size_t i = 0; is_found && i < found->gl_pathc; i++)
        *strrchr(found->gl_pathv[i], '/') = '\0';
    return is_found;
}

hw_error *hw_cgroup_find(const char *name, glob_t *folders)
{
    HW_SCOPED(hw_buf_free) struct hw_buf above = {0};
    if (*name && match(&above, name, folders))
        return NULL;
    hw_buf_puts(&above, "/sys/fs/cgroup/");
    for (unsigned depth = 0; *name && depth < DEEPEST; depth++, hw_buf_puts(&above, "*/"))
        if (match(&above, name, folders))
            return NULL;
    return hw_fail(HW_ERR_SYSTEM,
                   "there is no cgroup '%s' under /sys/fs/cgroup; /proc/PID/cgroup names that of a "
                   "process",
                   name);
}

// A cgroup may vanish at any time.
static hw_error *add_members(const char *folder, hw_u32_vec *pids)
{
    HW_SCOPED(hw_buf_free) struct hw_buf path = {0};
    hw_buf_printf(&path, "%s/cgroup.procs", folder);
    FILE *list = fopen(hw_buf_text(&path), "re");
    if (!list)
        return NULL;
    hw_error *error = NULL;
    for (char line[16]; !error && fgets(line, sizeof line, list);)
        error = hw_vec_push(pids, (uint32_t)strtoul(line, NULL, 10));
    fclose(list);
    return error;
}

hw_error *hw_cgroup_list(char *const *folders, hw_u32_vec *pids)
{
    int options = FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT;
    FTS *walk = HW_NEED(fts_open(folders, options, NULL));
    hw_error *error = NULL;
    for (const FTSENT *entry; !error && (entry = fts_read(walk));)
        if (entry->fts_info == FTS_D)
            error = add_members(entry->fts_path, pids);
    fts_close(walk);
    return error;
}
