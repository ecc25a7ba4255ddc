"""Stable sorts: a radix sort from the lowest byte up, in which no workgroup waits for another.

Each pass counts the digits of every tile, scans the counts, and scatters. A tile is first put in
order in shared memory, so that neighbours write to neighbouring places. On a CPU, one invocation
walks each tile instead. The elements move as they are: only the digits come from keys, in which NaN
is the greatest and the two zeros are equal.
"""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import spvbuild as spv
from spvbuild.lang import Array3D, select, u32
from spvbuild.operations.elementwise import astype
from spvbuild.operations.kernels import (
    DType,
    array_type,
    ceil_div,
    make_kernel,
    prefers_runs,
    scalar_type,
)
from spvbuild.operations.large import sort_in_pieces
from spvbuild.operations.operands import require_number
from spvbuild.operations.scans import padded, scan_middle_axis
from spvbuild.runtime.arrays.device_array import DeviceArray, allocate
from spvbuild.runtime.device.effects import Effect, is_observed, observe
from spvbuild.runtime.device.pieces import max_piece_bytes
from spvbuild.runtime.launch.kernel import Kernel

_DIGITS = 256
_GROUP, _ITEMS = _DIGITS // 2, 16
_TILE = _GROUP * _ITEMS
_WALKERS = 8
"""The workgroup on a CPU, which is small so that every core gets some."""
_MAX_SHORT_ROW = 256
"""Up to this length, comparing all pairs in one launch costs less than the passes."""
_WORDS = 8
"""An invocation counts 16 values of half a digit, in two halves of each of these words."""
_WORD, _INDEX = np.dtype(np.uint32), np.dtype(np.intp)


def _bits_of(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _key_function(dtype: DType) -> Any:
    """The helper that turns an element's bits into an unsigned key of the same order."""
    key_type, kind = np.uint64 if dtype.itemsize == 8 else np.uint32, dtype.kind
    sign = 1 << 8 * dtype.itemsize - 1
    infinity = int(np.array(np.inf, dtype).view(_bits_of(dtype))) if kind == "f" else 0

    def key_of(bits: Any) -> Any:
        key = key_type(bits)
        if kind != "f":
            return key ^ sign if kind == "i" else key
        size = key & (sign - 1)
        return select(size > infinity, 2 * sign - 1, select(key < sign, sign + size, sign - size))

    return key_of


@cache
def _ranking_kernel(dtype: DType, gives_indices: bool) -> Kernel[...]:
    """An invocation for each element of a short row, which counts those that come before it."""
    key_of, index_type = _key_function(dtype), scalar_type(_INDEX)

    def rank(rows: Any, out: Any) -> None:
        length = u32(rows.shape[1])
        y, x = u32(spv.global_id.x) // length, u32(spv.global_id.x) % length
        row = spv.unchecked(rows)[y]
        key, place = key_of(row[x]), u32(0)
        for at in range(length):
            other = key_of(row[at])
            place += u32((other < key) | ((other == key) & (at < x)))
        spv.unchecked(out)[y, place] = index_type(x) if gives_indices else row[x]

    rows, out = (array_type(each, 2) for each in (_bits_of(dtype), _INDEX))
    return make_kernel(rank, f"sort of {dtype}", rows=rows, out=out if gives_indices else rows)


def _tile_of(rows: Any, number: Any) -> Any:
    """A tile's row, its position in that row, the tiles of a row, and the tile's elements."""
    length, group = u32(rows.shape[1]), u32(number)
    tiles = (length + _TILE - 1) // _TILE
    return group // tiles, group % tiles, tiles, min(length - group % tiles * _TILE, _TILE)


@cache
def _counting_kernel(dtype: DType) -> Kernel[...]:
    """Counts each tile's digits. A row's counts are laid out by digit, and then by tile."""
    key_of = _key_function(dtype)

    def count_digits(rows: Any, counts: Array3D[u32], shift: u32) -> None:
        own, bins = u32(spv.local_id.x), spv.shared(u32, _DIGITS)
        y, tile, tiles, size = _tile_of(rows, spv.group_id.x)
        for item in range(_ITEMS):
            at = u32(item) * _GROUP + own
            key = key_of(spv.unchecked(rows)[y, tile * _TILE + min(at, size - 1)])
            spv.atomic_add(bins, u32(key >> shift) & (_DIGITS - 1), u32(at < size))
        spv.barrier()
        for digit in (own, own + _GROUP):
            spv.unchecked(counts)[y, digit * tiles + tile, 0] = bins[digit]

    rows = array_type(_bits_of(dtype), 2)
    return make_kernel(count_digits, f"sort of {dtype}", _GROUP, rows=rows)


def _split(entries: Any, counters: Any, mine: Any, shift: Any) -> None:
    """Puts a tile's entries in stable order of the four bits at `shift`.

    Each invocation counts a run of entries in counters of its own. A scan of all the counters,
    by value and then by invocation, gives the place of each run's first entry with each value.
    """
    own = u32(spv.local_id.x)
    for word in range(_WORDS):
        counters[padded(u32(word) * _GROUP + own)] = 0
    for item in range(_ITEMS):
        entry = entries[padded(own * _ITEMS + u32(item))]
        slot, half = _counter_of(entry >> shift)
        counted = counters[slot]
        counters[slot] = counted + (u32(1) << half)
        mine[item] = entry | (counted >> half << 24)  # Its rank in the run.
    spv.barrier()
    total = u32(0)
    for word in range(_WORDS):
        total += counters[padded(own * _WORDS + u32(word))]
    before = spv.group_exclusive_sum(total)
    for word in range(_WORDS):
        slot = padded(own * _WORDS + u32(word))
        counters[slot], before = before, before + counters[slot]
    if own == _GROUP - 1:
        counters[-1] = before << 16  # The high halves come after all the low ones.
    spv.barrier()
    after_low_halves = counters[-1]
    for item in range(_ITEMS):
        slot, half = _counter_of(mine[item] >> shift)
        place = ((counters[slot] + after_low_halves) >> half & 0xFFFF) + (mine[item] >> 24)
        entries[padded(place)] = mine[item] & 0xFF_FFFF
    spv.barrier()


def _counter_of(value: Any) -> Any:
    """The slot of this invocation's counter for the low four bits, and the counter's first bit."""
    return padded((value & 7) * _GROUP + u32(spv.local_id.x)), (value & 8) << 1


@cache
def _scattering_kernel(dtype: DType, has_indices: bool) -> Kernel[...]:
    """Moves each tile's elements, and their indices, to where the scanned counts say."""
    key_of = _key_function(dtype)

    def scatter(
        rows: Any,
        out: Any,
        indices: Any,
        indices_out: Any,
        counts: Array3D[u32],
        ends: Array3D[u32],
        shift: u32,
    ) -> None:
        own = u32(spv.local_id.x)
        y, tile, tiles, size = _tile_of(rows, spv.group_id.x)
        row, start = spv.unchecked(rows)[y], tile * _TILE
        # An entry has a digit above an index in the tile. Those past the end stay last.
        entries = spv.unchecked(spv.shared(u32, padded(_TILE)))
        for item in range(_ITEMS):
            at = u32(item) * _GROUP + own
            digit = u32(key_of(row[start + min(at, size - 1)]) >> shift) & (_DIGITS - 1)
            entries[padded(at)] = select(at < size, digit, _DIGITS - 1) << 16 | at

        # A digit's offset leads from a place in the sorted tile to one in the row.
        offsets, even = spv.unchecked(spv.shared(u32, _DIGITS)), 2 * own * tiles + tile
        counted, end = spv.unchecked(counts)[y, :, 0], spv.unchecked(ends)[y, :, 0]
        odd_count = counted[even + tiles]
        end_in_tile = spv.group_inclusive_sum(counted[even] + odd_count)
        offsets[2 * own] = end[even] - (end_in_tile - odd_count)
        offsets[2 * own + 1] = end[even + tiles] - end_in_tile
        spv.barrier()

        counters = spv.unchecked(spv.shared(u32, padded(_WORDS * _GROUP) + 1))
        mine = spv.local(u32, _ITEMS)
        for half in range(2):
            _split(entries, counters, mine, 16 + 4 * u32(half))

        for item in range(_ITEMS):
            at = u32(item) * _GROUP + own
            if at < size:
                entry = entries[padded(at)]
                source, place = start + (entry & 0xFFFF), offsets[entry >> 16] + at
                spv.unchecked(out)[y, place] = row[source]
                if has_indices:
                    _move_index(indices, indices_out, y, source, place, shift)

    return make_kernel(scatter, f"sort of {dtype}", _GROUP, **_parameters(dtype, has_indices))


@cache
def _serial_counting_kernel(dtype: DType) -> Kernel[...]:
    """`_counting_kernel` with an invocation for each tile."""
    key_of = _key_function(dtype)

    def count_digits(rows: Any, counts: Array3D[u32], shift: u32) -> None:
        y, tile, tiles, size = _tile_of(rows, spv.global_id.x)
        if y < len(rows):
            row, bins = spv.unchecked(rows)[y], spv.local(u32, _DIGITS)
            for at in range(size):
                bins[u32(key_of(row[tile * _TILE + u32(at)]) >> shift) & (_DIGITS - 1)] += 1
            for digit in range(_DIGITS):
                spv.unchecked(counts)[y, u32(digit) * tiles + tile, 0] = bins[digit]

    rows = array_type(_bits_of(dtype), 2)
    return make_kernel(count_digits, f"sort of {dtype}", _WALKERS, rows=rows)


@cache
def _serial_scattering_kernel(dtype: DType, has_indices: bool) -> Kernel[...]:
    """`_scattering_kernel` with an invocation for each tile."""
    key_of = _key_function(dtype)

    def scatter(
        rows: Any,
        out: Any,
        indices: Any,
        indices_out: Any,
        counts: Array3D[u32],
        ends: Array3D[u32],
        shift: u32,
    ) -> None:
        y, tile, tiles, size = _tile_of(rows, spv.global_id.x)
        if y < len(rows):
            places = spv.local(u32, _DIGITS)
            for digit in range(_DIGITS):
                own = y, u32(digit) * tiles + tile, 0
                places[digit] = spv.unchecked(ends)[own] - spv.unchecked(counts)[own]
            for at in range(size):
                bits = spv.unchecked(rows)[y, source := tile * _TILE + u32(at)]
                value = u32(key_of(bits) >> shift) & (_DIGITS - 1)
                place = places[value]
                places[value] = place + 1
                spv.unchecked(out)[y, place] = bits
                if has_indices:
                    _move_index(indices, indices_out, y, source, place, shift)

    return make_kernel(scatter, f"sort of {dtype}", _WALKERS, **_parameters(dtype, has_indices))


def _move_index(indices: Any, out: Any, y: Any, source: Any, place: Any, shift: Any) -> None:
    """Moves an element's index, which in the first pass is still its position."""
    spv.unchecked(out)[y, place] = spv.unchecked(indices)[y, source] if shift else source


def _parameters(dtype: DType, has_indices: bool) -> dict[str, Any]:
    rows, indices = array_type(_bits_of(dtype), 2), array_type(_WORD, 2) if has_indices else u32
    return {"rows": rows, "out": rows, "indices": indices, "indices_out": indices}


def _sort_rows(rows: DeviceArray, gives_indices: bool) -> DeviceArray:
    """Each row of a matrix in order, or the indices that put it so."""
    if is_observed():
        effect = Effect("argsort" if gives_indices else "sort", (rows,))
        return observe(effect, partial(_sort_rows, rows, gives_indices))
    (count, length), device, dtype = rows.shape, rows.device, rows.dtype
    is_short = length <= _MAX_SHORT_ROW
    index_bytes = (_INDEX if is_short else _WORD).itemsize * gives_indices
    count_bytes = 0 if is_short else ceil_div(length, _TILE) * _DIGITS * _WORD.itemsize
    row_bytes = max(length * max(dtype.itemsize, index_bytes), count_bytes)
    if count * row_bytes > max_piece_bytes(device):
        return sort_in_pieces(_sort_rows, rows, gives_indices, row_bytes)
    bits = rows.view(_bits_of(dtype))
    if is_short:
        out = allocate(device, rows.shape, _INDEX if gives_indices else bits.dtype)
        _ranking_kernel(dtype, gives_indices)[rows.size](bits, out)
        return out if gives_indices else out.view(dtype)
    tiles = ceil_div(length, _TILE)
    if prefers_runs(device):
        count_digits = _serial_counting_kernel(dtype)[count * tiles]
        scatter = _serial_scattering_kernel(dtype, gives_indices)[count * tiles]
    else:
        count_digits = _counting_kernel(dtype)[count * tiles * _GROUP]
        scatter = _scattering_kernel(dtype, gives_indices)[count * tiles * _GROUP]
    counts = allocate(device, (count, _DIGITS * tiles, 1), _WORD)
    buffers = [allocate(device, rows.shape, bits.dtype) for _ in range(min(dtype.itemsize, 2))]
    indices: Any = [allocate(device, rows.shape, _WORD) if gives_indices else 0 for _ in range(2)]
    for byte in range(dtype.itemsize):
        count_digits(bits, counts, 8 * byte)
        ends, out = scan_middle_axis(counts, _WORD), buffers[byte % 2]
        scatter(bits, out, *indices, counts, ends, 8 * byte)
        bits, indices = out, indices[::-1]
    return astype(indices[0], _INDEX) if gives_indices else bits.view(dtype)


def sort(array: DeviceArray, axis: Any, gives_indices: bool) -> DeviceArray:
    """A sorted copy along an axis, or the indices that sort it. `None` flattens the array."""
    require_number(array.dtype, "sort")
    if axis is None or (gives_indices and not array.shape):
        array, axis = array.reshape(-1), axis or 0
    along = normalize_axis_index(axis, array.ndim)
    if not array.size:
        return allocate(array.device, array.shape, _INDEX if gives_indices else array.dtype)
    moved = array.swapaxes(along, -1)
    rows = _sort_rows(moved.reshape(-1, moved.shape[-1]), gives_indices)
    result = rows.reshape(moved.shape).swapaxes(along, -1)
    return result if result._view.is_contiguous else result.copy()
