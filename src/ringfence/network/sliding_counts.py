"""Counts by key over a sliding window, for events that arrive in any order, in bounded memory.

Time is cut into steps. An event adds one to its key's count at every step within `REACH` of its own, so the count at a
step is always the total of the window around it, and a late event costs no more than a punctual one.
"""

from threading import Lock

import numpy as np

from ringfence._support.parallel import LazyKernel, is_quicker_plain

REACH = 5
EVERY_STEP = (1 << 2 * REACH + 1) - 1  # a mask with a bit for each step that an event reaches
MAX_COUNT = 65_535
MAX_SLOTS = 1 << 23
# The time now is the median of this many last events, so that one wild timestamp cannot move it.
RECENT_EVENTS = 1024

# A slot holds this many steps. An event then touches exactly two slots, each of half a cache line.
_BLOCK = 2 * REACH
_SLOT = np.dtype([("key", "i8"), ("block", "i4"), ("counts", "u2", _BLOCK)])
# The table is checked for room before each chunk of this many events.
_CHUNK = 1 << 13
# A table takes twice its memory while it moves to a new array, so only one moves at a time.
_MOVING = Lock()


class SlidingCounts:
    """An open-addressed hash table of counts. It forgets steps more than `lateness` steps from the recent events."""

    def __init__(self, lateness: int) -> None:
        self.incomplete = 0  # events whose window had been forgotten, in whole or in part
        self._horizon = (lateness + REACH) // _BLOCK + 1
        self._slots = np.zeros(4 * _CHUNK, _SLOT)
        self._used = 0
        self._recent = self._forgotten = np.empty(0, np.int32)

    def add(self, keys: np.ndarray, steps: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Count each event, in turn, at the steps in its mask. `keys` are well-mixed 64-bit hashes.

        Returns each event's count at its own step, and the mask of the steps at which it was its key's first.
        """
        counts = np.empty(len(keys), np.uint16)
        firsts = np.empty(len(keys), np.uint16)
        keys = keys.view(np.int64)  # Numba makes a float of a signed and an unsigned number
        add = _ADD.plain if is_quicker_plain(len(keys) * 2 * _BLOCK) else _ADD.compiled
        for start in range(0, len(keys), _CHUNK):
            part = slice(start, start + _CHUNK)
            blocks = steps[part] // _BLOCK
            if self._used + 2 * len(blocks) > 0.7 * len(self._slots):
                with _MOVING:
                    self._make_room()
            self._used += add(*_fields(self._slots), keys[part], steps[part], masks[part], counts[part], firsts[part])
            self._recent = np.concatenate([self._recent, steps[part]])[-RECENT_EVENTS:]
            if len(self._forgotten) and blocks.min() <= self._forgotten[-1]:
                self.incomplete += int(np.isin(blocks, self._forgotten).sum())
        return counts, firsts

    def _make_room(self) -> None:
        """Forget the blocks beyond the horizon and, of the rest, those furthest from now that would fill the table."""
        blocks, sizes = np.unique(self._slots["block"][self._slots["key"] != 0], return_counts=True)
        reach = np.arange(-self._horizon, self._horizon + 1)
        is_near = np.isin(blocks, np.unique(self._recent // _BLOCK)[:, None] + reach)

        # The blocks nearest to now get room first, until half of the largest table is taken.
        order = np.argsort(np.abs(blocks + 0.5 - np.median(self._recent) / _BLOCK))
        taken = np.cumsum((sizes * is_near)[order]).clip(max=MAX_SLOTS // 2)
        room = np.empty(len(blocks), np.int64)
        room[order] = np.diff(taken, prepend=0)
        self._forgotten = np.union1d(self._forgotten[-_CHUNK:], blocks[room < sizes])

        wanted = int(2 * room.sum() + 4 * _CHUNK)
        power_of_two = 1 << (wanted - 1).bit_length()
        slots = np.zeros(min(MAX_SLOTS, power_of_two), _SLOT)
        _MOVE.compiled(self._slots, blocks, sizes, room, slots, slots["key"], slots["block"])
        self._slots = slots
        self._used = int(room.sum())


def _fields(slots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slots as plain arrays over the same memory, which a kernel can read whether it is compiled or not."""
    return slots["key"], slots["block"], slots["counts"]


def _find(slot_keys: np.ndarray, slot_blocks: np.ndarray, key: int, block: int) -> int:
    """The slot of a key's block, or the empty slot where it belongs."""
    last = len(slot_keys) - 1
    slot = ((key >> 24) + block * 5) & last  # a key's blocks share a page of memory
    while slot_keys[slot] != 0 and (slot_keys[slot] != key or slot_blocks[slot] != block):
        slot = (slot + 1) & last
    return slot


def _add(
    slot_keys: np.ndarray,
    slot_blocks: np.ndarray,
    slot_counts: np.ndarray,
    keys: np.ndarray,
    steps: np.ndarray,
    masks: np.ndarray,
    counts: np.ndarray,
    firsts: np.ndarray,
) -> int:
    """Fills `counts` and `firsts`, and gives the number of slots that were opened."""
    opened = 0
    for event in range(len(keys)):
        key = keys[event] | 1  # zero marks an empty slot
        block, offset = divmod(steps[event] - REACH, _BLOCK)
        # Bit i of these masks is step i of the two blocks, laid end to end.
        mask = masks[event] << offset
        first = 0
        for half in range(2 if mask else 0):
            slot = _find(slot_keys, slot_blocks, key, block + half)
            opened += slot_keys[slot] == 0
            slot_keys[slot] = key
            slot_blocks[slot] = block + half
            for step in range(_BLOCK):
                bit = half * _BLOCK + step
                count = slot_counts[slot, step]
                first |= (count == 0) << bit
                slot_counts[slot, step] = count + ((mask >> bit) & (count < MAX_COUNT))
        half, step = divmod(offset + REACH, _BLOCK)
        counts[event] = slot_counts[_find(slot_keys, slot_blocks, key, block + half), step]
        firsts[event] = (first & mask) >> offset
    return opened


def _move(
    slots: np.ndarray,
    blocks: np.ndarray,
    sizes: np.ndarray,
    room: np.ndarray,
    into: np.ndarray,
    into_keys: np.ndarray,
    into_blocks: np.ndarray,
) -> None:
    """Copies `room` of the `sizes` slots of each of the sorted `blocks`, evenly spread so that no part is crowded."""
    owed = np.zeros(len(blocks), np.int64)
    for index in range(len(slots)):
        slot = slots[index]
        if slot.key == 0:
            continue
        # A binary search finds the place of the slot's block.
        at = 0
        high = len(blocks) - 1
        while at < high:
            middle = (at + high) // 2
            if blocks[middle] < slot.block:
                at = middle + 1
            else:
                high = middle
        owed[at] += room[at]
        if owed[at] >= sizes[at]:
            owed[at] -= sizes[at]
            into[_find(into_keys, into_blocks, slot.key, slot.block)] = slot


_ADD = LazyKernel(_add, _find)
_MOVE = LazyKernel(_move, _find)  # always compiled: a short run never fills the first table
