// Putting an overlay in place for one process and its descendants: each file is mounted over the
// installed one, read-only, in a mount namespace that nobody else sees and that ends with them.
#pragma once

#include "base/env.h"
#include "overlay/overlay.h"

// Keeps only the files that may be used. Each file whose original is no longer the one that it was
// made from gets a warning, and counts in `*stale`. So does one that an enclosing namespace has in
// place, where it hides its original, unless `may_be_mounted`.
hw_error *hw_overlay_keep_current(struct hw_overlay *overlay, bool may_be_mounted,
                                  const struct hw_env *env, size_t *stale);

// Without the right to mount, a process needs a user namespace as well. In there it keeps its user
// and the access that its groups give, but nothing can gain privileges, and the files of other
// users appear to belong to nobody.
bool hw_mount_needs_user_namespace(void);

// Mounts the files of `overlay`, or their copies under `dir`. The caller must have no other thread.
hw_error *hw_overlay_mount(const struct hw_overlay *overlay, const char *dir);

// Whether a file is set-ID or has capabilities.
bool hw_is_privileged(const char *path);
