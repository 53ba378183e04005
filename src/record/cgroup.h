// The processes of a control group, such as a systemd unit or a container, in either version.
#pragma once

#include "base/vec.h"

#include <glob.h>

// `name` is a cgroup's folder, or the end of its path under /sys/fs/cgroup, and may have wildcards.
// Of several matches, those nearest to the root count. Release the result with globfree().
hw_error *hw_cgroup_find(const char *name, glob_t *folders);

// Adds the processes of these cgroups and of all below them. `folders` ends with NULL.
hw_error *hw_cgroup_list(char *const *folders, hw_u32_vec *pids);
