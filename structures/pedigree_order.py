"""Generations and cycles among animals in any order. `links` (animals, 2) holds the parents' positions, or −1."""

import numba
import numpy as np

from ..common.arrays import Flags, Integers


@numba.njit(cache=True)
def generations(links: Integers) -> Integers:
    """The longest path to a founder, by depth-first search. Negative in a cycle and for all who descend from one."""
    unseen, blocked = -2, -1
    depth = np.full(len(links), unseen)
    stack = np.empty(len(links) + 1, np.int64)
    for start in range(len(links)):
        top = 0 if depth[start] == unseen else -1
        stack[0] = start
        while top >= 0:
            animal, deepest, is_blocked, waiting = stack[top], -1, False, -1
            depth[animal] = blocked
            for parent in links[animal]:
                if parent >= 0 and depth[parent] == unseen:
                    waiting = parent
                elif parent >= 0:
                    deepest, is_blocked = max(deepest, depth[parent]), is_blocked or depth[parent] == blocked
            if waiting >= 0:
                top += 1
                stack[top] = waiting
            else:
                depth[animal] = blocked if is_blocked else deepest + 1
                top -= 1
    return depth


def find_cycle(links: Integers, blocked: Flags) -> Integers:
    """One cycle, each animal a parent of the next, found by climbing through blocked parents until one recurs."""
    steps: dict[int, int] = {}
    animal = int(np.argmax(blocked))
    while animal not in steps:
        steps[animal] = len(steps)
        animal = next(int(parent) for parent in links[animal] if parent >= 0 and blocked[parent])
    cycle = np.array(list(steps)[steps[animal] :])[::-1]
    return np.roll(cycle, -np.argmin(cycle))
