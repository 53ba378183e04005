"""The recorder gives up on a thread that stays long in the kernel, but not within an exec."""
from recording import build, record_as_nobody


def test_an_exec_that_frees_much_memory_keeps_its_privileges(tmp_path):
    program = build(tmp_path, "program")
    record_as_nobody(program, program, 0o4755, "./program", "execs", "./setuid", 3, 6000)
