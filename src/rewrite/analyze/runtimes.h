#pragma once

#include "program/binary.h"

// Fails, with the reason, for a program of a kind in which no code can safely move.
hw_error *hw_check_runtime(const struct hw_binary *binary);
