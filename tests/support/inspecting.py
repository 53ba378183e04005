"""The programs of programs/reads_itself.c."""
from harness import PROGRAMS, compile_program, hotweld, symbols

KINDS = {"a hash of a range": 1, "a copy": 2, "a hook": 3, "a look at the bytes": 4,
         "a table of ranges": 6, "a range in variables": 7, "a function's result": 8,
         "a call of memcpy": 9, "a short size": 10, "a field of a variable": 11,
         "the heap": 12, "a list": 13, "the stack": 14, "an argument by value": 15,
         "rows on the stack": 16, "past the end": 17, "a write past the end": 18,
         "a loop past the end": 19, "dlsym": 20, "busy variables": 21,
         "a caller between two functions": 22, "a caller near the start": 23}


def check_what_moves(kind, compiler, *flags):
    """Each kind reads the function `middle`, and none reads `bystander`."""
    in_order = ["-fno-toplevel-reorder"] * compiler.endswith("gcc")
    at = symbols(compile_program("program", PROGRAMS / "reads_itself.c", f"-DKIND={kind}", "-w",
                                 "-falign-functions=64", "-Wl,--export-dynamic-symbol=middle",
                                 *in_order, *flags, compiler=compiler, relocations=False))
    hotweld("optimize", "program", "-p", "-", "-o", "fast",
            input="".join(f"S {at[name]:x} 50\n" for name in ("bystander", "middle")))
    now = symbols("fast")
    assert now["middle"] == at["middle"] and now["bystander"] != at["bystander"]
