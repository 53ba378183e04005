#include "measure/program.h"

#include "base/buf.h"

#include <sys/stat.h>

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

char *hw_find_program(const char *name)
{
    if (strchr(name, '/'))
        return is_program(name) ? strdup(name) : NULL;
    HW_AUTO(free) char *folders = strdup(getenv("PATH") ?: "/bin:/usr/bin");
    for (char *rest = folders; rest;) {
        const char *folder = strsep(&rest, ":");
        HW_SCOPED(hw_buf_free) struct hw_buf path = {0};
        hw_buf_printf(&path, "%s/%s", *folder ? folder : ".", name);
        if (is_program(hw_buf_text(&path)))
            return strdup(hw_buf_text(&path));
    }
    return NULL;
}
