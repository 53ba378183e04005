// Knows the programs whose runtime depends on where their code is, or on each byte of it.
#include "rewrite/analyze/runtimes.h"

#include <limits.h>
#include <stdio.h>

#define OWN_TABLES ", whose runtime looks return addresses up in tables of its own"
#define GO "is a Go program" OWN_TABLES
#define OCAML "is an OCaml program" OWN_TABLES
#define HASKELL "is a Haskell program, whose runtime reads data next to return addresses"
#define GPROF "is built for gprof, which counts only within the old bounds of its code"
#define HASHED "checks a hash of its own code, as a FIPS module does"
#define HOOKED "has a library that hooks functions by patching their code"

// All that a sign gives has to be there.
static const struct sign {
    const char *what;
    const char *section, *defines, *imports;
    const char *text[2]; // in that section; in two halves, or hotweld would find it in itself
} signs[] = {
    {GO, ".gopclntab"},
    {GO, ".go.buildinfo"},
    {GO, ".note.go.buildid"},
    {GO, ".go_export"},
    {GO, ".dynstr", .text = {"libgo", ".so"}},
    {GO, ".rodata", .text = {"runtime.", "goexit"}},
    {OCAML, .defines = "caml_frametable"},
    {OCAML, ".data", .text = {"Undefined_recursive", "_module"}},
    {"is a GraalVM native image" OWN_TABLES, ".svm_heap"},
    {"is a Dart snapshot" OWN_TABLES, .defines = "_kDartIsolateSnapshotInstructions"},
    {"is a Mono image" OWN_TABLES, .defines = "mono_aot_file_info"},
    {"is a .NET native image" OWN_TABLES, "__managedcode"},
    {HASKELL, .defines = "stg_returnToSched"},
    {HASKELL, ".dynstr", .text = {"libHS", "ghc-prim"}},
    {HASKELL, ".rodata", .text = {"GHC ", "RTS"}},
    {"has stack maps, which describe its code by address", ".llvm_stackmaps"},
    {"is instrumented with XRay, which patches its code as it runs", "xray_instr_map"},
    {"is built to have its functions patched as it runs", "__patchable_function_entries"},
    {"is built to have its functions patched as it runs", "__mcount_loc"},
    {"is a kernel", "__ksymtab"},
    {GPROF, .imports = "mcount"},
    {GPROF, .imports = "_mcount"},
    {GPROF, .imports = "__fentry__"},
    {GPROF, .imports = "__monstartup"},
    {GPROF, .defines = "__gmon_start__"},
    {HASHED, .defines = "BORINGSSL_bcm_text_hash"},
    {HASHED, .defines = "FIPS_signature"},
    {HASHED, .defines = "wolfCrypt_FIPS_first"},
    {HASHED, .defines = "SymCryptModuleInit"},
    {HASHED, ".note.fdo.integrity"},
    {HASHED, ".clickhouse.hash"},
    {HASHED, ".note.ClickHouse.hash"},
    {HASHED, ".rodata", "OSSL_provider_init", .text = {"module", "-mac"}},
    {HOOKED, .imports = "funchook_install", .defines = "funchook_install"},
    {HOOKED, .imports = "subhook_install", .defines = "subhook_install"},
    {HOOKED, .imports = "gum_interceptor_obtain", .defines = "gum_interceptor_obtain"},
    {HOOKED, .imports = "DobbyHook", .defines = "DobbyHook"},
};

static bool has_text(const struct hw_section *section, const char *const halves[2])
{
    char text[64];
    int size = snprintf(text, sizeof text, "%s%s", halves[0], halves[1]);
    return section->data && memmem(section->data, section->size, text, (size_t)size);
}

// In .symtab, the name of an import may have its version after it.
static bool is_named(const char *symbol, const char *name)
{
    size_t size = name && symbol[0] == name[0] && symbol[1] == name[1] ? strlen(name) : 0;
    return size && strncmp(symbol, name, size) == 0 && (!symbol[size] || symbol[size] == '@');
}

// Sets a bit for each sign whose symbol is there.
static uint64_t find_symbols(const struct hw_symtab *symbols)
{
    static_assert(HW_COUNT(signs) <= 64, "a sign has a bit");
    uint64_t found = 0;
    HW_EACH_OF (entry, symbols->entries, symbols->count) {
        const char *name = hw_symtab_name(symbols, entry);
        if (name[0] == '_' && name[1] == 'Z') // C++ has most symbols, and no sign
            continue;
        HW_EACH_OF (sign, signs, HW_COUNT(signs))
            if (is_named(name, entry->st_shndx == SHN_UNDEF ? sign->imports : sign->defines))
                found |= 1ull << (sign - signs);
    }
    return found;
}

static bool shows(const struct hw_binary *binary, uint64_t found_symbols, const struct sign *sign)
{
    if ((sign->defines || sign->imports) && !(found_symbols >> (sign - signs) & 1))
        return false;
    const struct hw_section *section =
        sign->section ? hw_section_named(binary, sign->section) : NULL;
    return !sign->section || (section && (!sign->text[0] || has_text(section, sign->text)));
}

// GnuTLS, libgcrypt, NSS and others keep the hash of a library in a file beside it.
static bool has_hash_file(const char *path)
{
    HW_AUTO(free) char *real = realpath(path, NULL);
    const char *name = real ? strrchr(real, '/') + 1 : NULL;
    if (!name)
        return false;
    char hmac[PATH_MAX + 8], check[PATH_MAX + 8];
    snprintf(hmac, sizeof hmac, "%.*s.%s.hmac", (int)(name - real), real, name);
    snprintf(check, sizeof check, "%.*s.chk", (int)strlen(real) - 3, real);
    return access(hmac, F_OK) == 0 || (hw_ends_with(name, ".so") && access(check, F_OK) == 0);
}

hw_error *hw_check_runtime(const struct hw_binary *binary)
{
    struct hw_symtab symbols;
    HW_TRY(hw_elf_symtab(binary->elf,
                         hw_elf_section_of_type(binary->elf, SHT_SYMTAB) ? SHT_SYMTAB : SHT_DYNSYM,
                         &symbols));
    const char *what = has_hash_file(binary->path) ? HASHED : NULL;
    uint64_t found = find_symbols(&symbols);
    HW_EACH_OF (sign, signs, HW_COUNT(signs))
        what = what ?: shows(binary, found, sign) ? sign->what : NULL;
    return what ? hw_fail(HW_ERR_UNSUPPORTED, "%s %s; it cannot be optimized", binary->path, what)
                : NULL;
}
