"""fdata of different builds does not merge; fdata of different workloads does."""
from pathlib import Path

import pytest
from harness import hotweld, refusal


def loop(name, head, branch, call, end, taken, fall_throughs=True):
    """A loop of 1000 turns that either skips a call by a branch, or makes it."""
    records = [(end, "f", head, 1000)]
    if taken:
        records += [(branch, "f", end - 4, 1000)]
    else:
        records += [(call, "g", 0, 1000)]
        records += [(branch, "f", branch + 2, 1000), (end - 7, "f", end - 4, 1000)] * fall_throughs
    records += [(end, "f", end + 2, 1)] * fall_throughs
    Path(name).write_text("".join(f"1 f {source:x} 1 {func} {target:x} 0 {count}\n"
                                  for source, func, target, count in records))
    return name


@pytest.mark.parametrize("fall_throughs", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_opposite_workloads_merge(fall_throughs, order):
    names = [loop(f"{taken}", 8, 20, 40, 64, taken, fall_throughs) for taken in (True, False)]
    assert "1 f 40 1 f 8 0 2000" in hotweld("merge", *names[::order]).stdout


@pytest.mark.parametrize("taken", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_shifted_code_is_refused(taken, order):
    names = [loop("old", 8, 20, 40, 64, False), loop("new", 8, 23, 43, 67, taken)][::order]
    message = refusal("merge", *names)
    assert "different builds" in message and "old" in message and "new" in message
    hotweld("merge", "--ignore-build-id", *names)


def test_gaps_in_a_sparse_profile_prove_nothing_when_it_is_scaled():
    def calls(name, offsets):
        Path(name).write_text("".join(f"1 f {offset:x} 1 g 0 0 5000\n" for offset in offsets))
        return name
    hotweld("merge", calls("a", range(0, 400, 20)), calls("b", range(10, 400, 20)))
