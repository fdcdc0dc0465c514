"""Which boxes are joined by a chain of touching boxes."""

import numpy as np

from uvar.compiled import Flags, Floats, Ints, inlined, kernel

_LEAF = 8


def touching(boxes: Floats) -> Ints:
    """A label for each box, counted from 0 in the order of first appearance. A shared corner is a touch."""
    boxes = np.asarray(boxes, dtype=float)
    count, dimension = boxes.shape[:2]
    if not count or not dimension:
        return np.zeros(count, dtype=np.int64)
    # A balanced tree of bounding boxes, which a few repeats fill. Node k has the children 2k and 2k + 1.
    depth = ((count - 1) // _LEAF).bit_length()
    order = np.arange(-(-count >> depth) << depth) % count
    keys = np.ascontiguousarray(boxes[:, :, 0].T)
    axes = np.flatnonzero(keys.min(axis=1) < keys.max(axis=1)).tolist() or [0]
    for level in range(depth):
        rows = order.reshape(1 << level, -1)
        halves = np.argpartition(keys[axes[level % len(axes)]][rows], rows.shape[1] // 2, axis=1)
        order = np.take_along_axis(rows, halves, axis=1).ravel()
    roots = np.arange(len(order))
    hulls, whole = np.empty((2 << depth, dimension, 2)), np.zeros(2 << depth, dtype=bool)
    _join(boxes.take(order, axis=0), hulls, whole, roots, np.empty((4 * depth + 4, 3), dtype=np.int64))
    found = np.empty(count, dtype=np.int64)
    found[order] = roots
    first = np.full(len(order), count)
    np.minimum.at(first, found, np.arange(count))
    labels: Ints = (np.cumsum(first[found] == np.arange(count)) - 1)[first[found]]
    return labels


@inlined
def _root(roots: Ints, k: int) -> int:
    while roots[k] != k:
        roots[k] = roots[roots[k]]
        k = roots[k]
    return k


@inlined
def _touch(boxes: Floats, a: int, b: int) -> bool:
    for axis in range(boxes.shape[1]):
        if boxes[a, axis, 0] > boxes[b, axis, 1] or boxes[b, axis, 0] > boxes[a, axis, 1]:
            return False
    return True


@kernel
def _join(boxes: Floats, hulls: Floats, whole: Flags, roots: Ints, stack: Ints) -> None:
    """Join the two halves of each node, from the leaves up. A `whole` node is known to be in one piece."""
    leaves = len(hulls) // 2
    size, height = len(boxes) // leaves, 0
    for node in range(len(hulls) - 1, 0, -1):
        height += (node << height) < leaves
        start = ((node << height) - leaves) * size
        parts = hulls[2 * node : 2 * node + 2] if height else boxes[start : start + size]
        for axis in range(boxes.shape[1]):
            lo, hi = parts[0, axis, 0], parts[0, axis, 1]
            for k in range(1, len(parts)):
                lo, hi = min(lo, parts[k, axis, 0]), max(hi, parts[k, axis, 1])
            hulls[node, axis, 0], hulls[node, axis, 1] = lo, hi
        stack[0, 0], stack[0, 1], stack[0, 2] = (
            (2 * node, 2 * node + 1, height - 1) if height else (node, node, 0)
        )
        top = 1
        while top:
            top -= 1
            a, b, level = stack[top, 0], stack[top, 1], stack[top, 2]
            p, q = ((a << level) - leaves) * size, ((b << level) - leaves) * size
            if not _touch(hulls, a, b) or (whole[a] and whole[b] and _root(roots, p) == _root(roots, q)):
                continue
            for k in range(4 if level else 0):
                stack[top, 0], stack[top, 1], stack[top, 2] = 2 * a + k // 2, 2 * b + k % 2, level - 1
                top += 1
            for i in range(p, p if level else p + size):
                for j in range(max(q, i + 1), q + size):
                    if _touch(boxes, i, j):
                        roots[_root(roots, j)] = _root(roots, i)
        k = start
        while k < start + (size << height) and _root(roots, k) == _root(roots, start):
            k += 1
        whole[node] = k == start + (size << height)
    for k in range(len(roots)):
        roots[k] = _root(roots, k)
