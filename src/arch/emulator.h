#pragma once

#include "base/util.h"

struct hw_taken_branch {
    uint64_t from, to;
};
