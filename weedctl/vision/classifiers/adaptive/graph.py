"""The links along which segments tell each other what they are. This is how a pale tip is kept with its plant."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from weedctl.vision.classifiers.adaptive.features import APPEARANCE, LIGHT, SIZE
from weedctl.vision.classifiers.adaptive.neighbours import Neighbours
from weedctl.vision.kernel import fast_kernel, pointer_into
from weedctl.vision.view import Float32s

KINDS = ("touching", "clustered", "apart", "aligned", "alike")
WORDS = 8  # the numbers that pass along a link
LEAST_STRENGTH = 0.06
FULL_CONTACT_MM = 10.0
# A segment's neighbours count against this much more leaf, so that a few scraps say little.
OWN_SHARE, SILENT_MM2 = 0.5, 30.0
ALIKE, UNLIKE_SPREADS = 4.0, 1.2  # the strength of a link between twins, and the difference that quarters it

_COUNT, _ALIKE = len(KINDS), KINDS.index("alike")
_FIRST, _LAST = len(LIGHT), len(APPEARANCE) - len(SIZE)
_UNLIKE = (_LAST - _FIRST) * UNLIKE_SPREADS**2


class Graph(NamedTuple):
    """It has a node for each segment and kind of link, numbered as in an array of that shape."""

    pairs: NDArray[np.int32]
    shares: Float32s  # for each of a pair, how much of what it hears comes from the other
    heard_mm2: Float32s  # for each node, the leaf that it hears, times the strength of each link


@fast_kernel
def link_up(neighbours: Neighbours, leaf_mm2: Float32s, appearance: Float32s) -> Graph:
    """Neighbours that are close or apart are linked again by how alike they look."""
    touching, clustered, close, apart, aligned = neighbours
    sources = (touching, clustered, apart, aligned, close, apart)
    room = 0
    for source in sources:
        room += len(source.pairs)
    pairs, shares = np.empty((room, 2), np.int32), np.empty((room, 2), np.float32)
    heard_mm2, found = np.empty(_COUNT * len(leaf_mm2), np.float32), np.uint64(0)
    for node in range(len(heard_mm2)):
        heard_mm2[node] = OWN_SHARE * leaf_mm2[node // _COUNT] + SILENT_MM2
    for index, source in enumerate(sources):
        kind, scale = min(index, _ALIKE), np.float32(1 if index else 1 / FULL_CONTACT_MM)
        for pair in range(len(source.pairs)):
            i, j = np.uint32(source.pairs[pair, 0]), np.uint32(source.pairs[pair, 1])
            strength = scale * source.strengths[pair]
            if kind == _ALIKE:
                unlike = np.float32(_UNLIKE)
                for k in range(_FIRST, _LAST):
                    unlike += (appearance[i, k] - appearance[j, k]) ** 2
                strength *= np.float32(ALIKE * _UNLIKE**2) / (unlike * unlike)
            pairs[found, 0], pairs[found, 1] = _COUNT * i + kind, _COUNT * j + kind
            shares[found, 0], shares[found, 1] = strength * leaf_mm2[j], strength * leaf_mm2[i]
            found += np.uint64(strength > LEAST_STRENGTH)
    nodes, weights = pairs[:found].ravel(), shares[:found].ravel()
    for end in range(len(nodes)):
        heard_mm2[np.uint32(nodes[end])] += weights[end]
    for end in range(len(nodes)):
        weights[end] /= heard_mm2[np.uint32(nodes[end])]
    return Graph(pairs[:found], shares[:found], heard_mm2)


@fast_kernel
def hear(graph: Graph, said: Float32s) -> Float32s:
    """For each node, the weighted mean of what its neighbours say. Both have a row a segment, and `WORDS` a kind."""
    heard = np.zeros_like(said)
    for pair in range(len(graph.pairs)):
        i, j = WORDS * np.uint32(graph.pairs[pair, 0]), WORDS * np.uint32(graph.pairs[pair, 1])
        _add_words(heard, i, said, j, graph.shares[pair, 0])
        _add_words(heard, j, said, i, graph.shares[pair, 1])
    return heard


def _spell_out_sum(_: Any, sums: Any, to: Any, words: Any, start: Any, share: Any) -> Any:
    """Adds a `share` of the `WORDS` from `start` to the sums from `to`. The compiler would take them one by one."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), WORDS)
        pointer = partial(pointer_into, context, builder, signature, arguments)
        target, source = pointer(0, arguments[1], vector), pointer(2, arguments[3], vector)
        shares = vector(None)
        for word in range(WORDS):
            shares = builder.insert_element(shares, arguments[4], ir.IntType(32)(word))
        total = builder.fadd(builder.load(target, align=4), builder.fmul(builder.load(source, align=4), shares))
        builder.store(total, target, align=4)

    return types.void(sums, to, words, start, share), emit


_add_words: Any = intrinsic(_spell_out_sum)
