#include "rewrite/backend.h"

const struct hw_backend *hw_backend_of(const struct hw_arch *arch)
{
    return arch == hw_backend_x86_64.arch ? &hw_backend_x86_64 : &hw_backend_aarch64;
}
