// Opens the finished file as any other binary, and checks that it does what the input does.
//
// The address map is trusted for nothing. It only claims which instruction of the input each new
// one stands for. If each such pair does the same, unwinds alike and goes on to places that are
// paired in turn, the two programs run in step. What else has changed is found by comparing the two
// files, and each change has to lead to such a pair. The decoder here is the one that builds CFGs,
// not the one that made the copies.
#pragma once

#include "rewrite/address_map.h"

// A failure is a fault in hotweld.
hw_error *hw_verify(const struct hw_binary *input, const void *output, size_t size,
                    const struct hw_address_map *claims, const struct hw_env *env);
