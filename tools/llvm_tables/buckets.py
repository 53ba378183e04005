"""Turns the keys of all opcodes into short lists of patterns, of which the first to match wins."""
from collections import defaultdict
from typing import Iterator

from model import Cube, Opcode, hull, subsets

Group = tuple[Opcode, list[Cube]]


def halves(group: Group) -> Iterator[Group]:
    """Splits a group on the highest bit in which its keys differ."""
    opcode, cubes = group
    fixed = 0xffffffff
    for cube in cubes:
        fixed &= cube.mask
    differing = fixed & ~hull(cubes).mask
    if not differing:
        yield from ((opcode, [cube]) for cube in cubes)
        return
    bit = 1 << differing.bit_length() - 1
    for side in 0, bit:
        yield opcode, [cube for cube in cubes if cube.value & bit == side]


def decision_list(groups: list[Group]) -> Iterator[tuple[Cube, Opcode]]:
    """A group becomes one pattern as soon as that would catch no key of a group after it.

    Where cubes overlap, the smaller one is an exception to the larger.
    """
    waiting = [(hull(group[1]), group) for group in groups]
    while waiting:
        for item in waiting:
            pattern, (opcode, _) = item
            if not any(pattern.meets(cube) for bounds, (other, cubes) in waiting
                       if pattern.meets(bounds) and other != opcode for cube in cubes):
                yield pattern, opcode
                waiting.remove(item)
                break
        else:
            waiting.sort(key=lambda item: item[0].mask.bit_count())
            widest = next((item for item in waiting if len(item[1][1]) > 1), None)
            if widest is None:
                yield from ((pattern, opcode) for pattern, (opcode, _) in reversed(waiting))
                return
            waiting.remove(widest)
            waiting += [(hull(half[1]), half) for half in halves(widest[1])]


def fill_buckets(keys: dict[Opcode, list[Cube]], bits: int) -> list[list[tuple[Cube, Opcode]]]:
    """The patterns for each value of the top `bits` of a key. They do not test those again."""
    shift = 32 - bits
    top = (1 << bits) - 1 << shift
    buckets: list[list[Group]] = [[] for _ in range(1 << bits)]
    for opcode, cubes in keys.items():
        shares = defaultdict(list)
        for cube in cubes:
            for free in subsets(top & ~cube.mask):
                shares[(cube.value | free) >> shift].append(cube.without(top))
        for bucket, share in shares.items():
            buckets[bucket].append((opcode, share))
    return [list(decision_list(bucket)) for bucket in buckets]
