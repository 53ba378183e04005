// Pseudo probes: the compiler's markers that tie addresses to the blocks and calls of source
// functions, through inlining.
#pragma once

#include "base/map.h"
#include "program/binary.h"

// In an output of `hotweld optimize`, the input's .pseudo_probe. It describes the originals alone.
#define HW_ORIGINAL_PROBES ".hotweld.org.pseudo_probe"

// The byte of a probe that follows its index.
enum {
    HW_PROBE_KIND_MASK = 0x0f,
    HW_PROBE_IS_SENTINEL = 0x20,
    HW_PROBE_HAS_DISCRIMINATOR = 0x40,
    HW_PROBE_IS_DELTA = 0x80,
};

enum hw_probe_kind { HW_PROBE_BLOCK, HW_PROBE_INDIRECT_CALL, HW_PROBE_CALL };

enum { HW_MAX_INLINE_DEPTH = 1024 };

// A source function, at the top level or as one inlined copy.
struct hw_inline_node {
    uint64_t guid, checksum;
    uint32_t parent;    // an index in the same tree; 0 for the root
    uint32_t call_site; // the index of the parent's call probe; 0 for the root
};

struct hw_probe_site {
    uint64_t address;
    uint32_t node; // an index in the function's tree
    uint32_t index;
    uint8_t kind; // enum hw_probe_kind
    uint32_t discriminator;
};

// The probes of one function.
struct hw_func_probes {
    HW_VEC(struct hw_inline_node) tree; // breadth first; empty if the function has no probes
    HW_VEC(struct hw_probe_site) sites; // by address
};

// An index of both probe sections, from which single functions are decoded.
struct hw_probes;

// Sets `*probes` to NULL if the binary has none.
hw_error *hw_probes_open(const struct hw_binary *binary, struct hw_probes **probes);
// The same from `elf`, the binary's own or its debug file; HW_ORIGINAL_PROBES, if it has those.
hw_error *hw_probes_open_any(const struct hw_binary *binary, const struct hw_elf *elf,
                             struct hw_probes **probes);
void hw_probes_close(struct hw_probes *probes);
HW_DEFINE_AUTO(hw_probes_close)

// Decodes the probes in the code of `funcs`: a function, and then any fragments that are to count
// as part of it. Replaces the contents of `out`, which starts out zeroed. Threads may share
// `probes`.
hw_error *hw_probes_decode(const struct hw_probes *probes, const uint32_t *funcs, size_t func_count,
                           struct hw_func_probes *out);
// The same for all of the section, one top-level node at a time: `tree` is depth first, and `sites`
// are by node. Code that the linker has discarded lies in no function.
size_t hw_probes_tree_count(const struct hw_probes *probes);
hw_error *hw_probes_decode_tree(const struct hw_probes *probes, size_t index,
                                struct hw_func_probes *out);
void hw_func_probes_free(struct hw_func_probes *probes);

// The GUID at the root of a function's tree, or 0. This decodes nothing.
uint64_t hw_probes_root_guid(const struct hw_probes *probes, uint32_t func);

// The name of a source function; of size 0 if it is unknown. It is not NUL-terminated.
struct hw_string hw_probes_name(const struct hw_probes *probes, uint64_t guid);
