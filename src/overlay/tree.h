// The directory of an overlay, as the file system sees it.
#pragma once

#include "base/error.h"

// Fails if replacing `dir` would lose something that hotweld did not make.
hw_error *hw_tree_check_replaceable(const char *dir);

// Gives the tree `staging` the name `dir`. An older tree of that name ends up as `staging`.
hw_error *hw_tree_swap(const char *staging, const char *dir);

// Follows no symbolic link. It is no error if there is no such tree.
hw_error *hw_tree_remove(const char *dir);

// Gives an open file or directory the owner, mode and access rules of `model`, as far as this user
// may, and never so that more people can reach it. Only the bits `allowed` of the mode carry over,
// and a directory stays open to its owner, who could not remove it otherwise.
hw_error *hw_take_permissions(int fd, const char *model, unsigned allowed);
