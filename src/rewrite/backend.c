#include "rewrite/backend.h"

const struct hw_backend *hw_backend_of(const struct hw_arch *arch)
{
    return arch == hw_backend_x86_64.arch ? &hw_backend_x86_64 : &hw_backend_aarch64;
}

bool hw_accesses_its_arguments(const char *function)
{
    static const char *const names[] = {
        "memcpy",        "memmove",
        "mempcpy",       "memcmp",
        "bcmp",          "bcopy",
        "memchr",        "memmem",
        "memset",        "mprotect",
        "pkey_mprotect", "write",
        "pwrite",        "pwrite64",
        "fwrite",        "crc32",
        "adler32",       "__memcpy_chk",
        "MD5",           "SHA1",
        "SHA256",        "SHA512",
        "MD5_Update",    "SHA1_Update",
        "SHA256_Update", "EVP_DigestUpdate",
        "EVP_Digest",    "HMAC_Update",
        "__memmove_chk",
    };
    size_t length = strcspn(function, "@/");
    HW_EACH_OF (name, names, HW_COUNT(names))
        if (strncmp(*name, function, length) == 0 && (*name)[length] == '\0')
            return true;
    return false;
}
