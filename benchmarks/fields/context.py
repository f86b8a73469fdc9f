"""Fits the last network, in which neighbouring segments tell each other what they are, by gradient descent on views."""

from itertools import islice
from typing import NamedTuple

import autograd.numpy as anp
import numpy as np
from autograd import grad
from autograd.extend import defvjp, primitive
from autograd.misc import flatten
from scipy import sparse

from fields.networks import Scaling, rounded
from weedctl.vision.classifiers.adaptive.graph import KINDS, WORDS, Graph
from weedctl.vision.classifiers.adaptive.model import StoredNetwork, chance
from weedctl.vision.view import Float32s

UNITS, ROUNDS = 32, 3
STEPS, VIEWS, RATE, DECAY = 18_000, 10, 0.006, 0.05
SEED = 5  # fits from different seeds differ by a few points. Of those tried, this one hit the least crop.
NOISE = 0.1  # in spreads, for each segment and again for each view, so that no input tells which field this is
CROP_BOOST = 3.0  # care is wanted where a segment is nearly sure to be weed, so crop counts more. The bias undoes that.


class Example(NamedTuple):
    """One view."""

    table: Float32s  # a row of inputs for each segment
    hearing: sparse.csr_array
    guess: Float32s  # the log odds that the network corrects
    weights: Float32s  # negative for what is not crop


def hearing(graph: Graph) -> sparse.csr_array:
    """The matrix that does what `graph.hear` does."""
    hearers, speakers = graph.pairs.ravel(), graph.pairs[:, ::-1].ravel()
    return sparse.csr_array((graph.shares.ravel(), (hearers, speakers)), (len(graph.heard_mm2),) * 2)


# autograd's own derivatives of these would leave single precision, or cannot take a sparse matrix.
@primitive
def _rectified(values, biases):
    return np.maximum(values + biases, 0)


@primitive
def _hear(said, matrix):
    return (matrix @ said.reshape(-1, WORDS)).reshape(said.shape)


@primitive
def _loss(odds, weights):
    return np.abs(weights) @ np.logaddexp(0, -np.sign(weights) * odds)


defvjp(
    _rectified,
    lambda result, *_: lambda slope: slope * (result > 0),
    lambda result, *_: lambda slope: np.ones(len(slope), np.float32) @ (slope * (result > 0)),
)
defvjp(_hear, lambda _, said, matrix: lambda slope: _hear(slope, matrix.T))
defvjp(_loss, lambda _, odds, weights: lambda slope: np.abs(weights) * (chance(odds) - (weights > 0)))


def _misfit(parameters: list, batch: Example) -> float:
    (weights, biases), (out, bias), *rounds = parameters
    values = _rectified(anp.dot(batch.table, weights), biases)
    for say, by_heard, by_own, biases in rounds:
        heard = _hear(anp.dot(values, say), batch.hearing)
        values = values + _rectified(anp.dot(heard, by_heard) + anp.dot(values, by_own), biases)
    return _loss(anp.dot(values, out) + bias + batch.guess, batch.weights)


def _joined(matrices: list[sparse.csr_array]) -> sparse.csr_array:
    """As `sparse.block_diag`, which takes longer than the step that uses it."""
    nodes, links = (
        np.cumsum([0, *sizes]) for sizes in zip(*((one.shape[0], one.nnz) for one in matrices), strict=True)
    )
    indices = np.concatenate([one.indices + np.int32(at) for one, at in zip(matrices, nodes, strict=False)])
    starts = np.concatenate([*(one.indptr[:-1] + at for one, at in zip(matrices, links, strict=False)), links[-1:]])
    return sparse.csr_array(
        (np.concatenate([one.data for one in matrices]), indices, np.int32(starts)), (nodes[-1],) * 2
    )


class ContextFit:
    """The examples may be renewed on the way, since what the field teaches depends on this network's own verdicts."""

    def __init__(self, names: tuple[str, ...], examples: list[Example]) -> None:
        self._random = random = np.random.default_rng(SEED)
        table, weights = (np.concatenate([getattr(one, part) for one in examples]) for part in ("table", "weights"))
        self._scaling = Scaling.of(names, table, np.abs(weights), random)

        def drawn(rows: int, columns: int, size: float) -> Float32s:
            return random.standard_normal((rows, columns), np.float32) * np.float32(size / rows**0.5)

        said, zeros = len(KINDS) * WORDS, np.zeros(UNITS, np.float32)
        first, last = [drawn(len(names), UNITS, 1.2), zeros], [drawn(UNITS, 1, 0.1)[:, 0], zeros[:1]]
        rounds = [
            [drawn(UNITS, said, 1), drawn(said, UNITS, 0.7), drawn(UNITS, UNITS, 0.5), zeros] for _ in range(ROUNDS)
        ]
        self._values, self._unflatten = flatten([first, last, *rounds])
        self._steps, self._mean, self._square = iter(range(1, STEPS + 1)), 0 * self._values, 0 * self._values

    def descend(self, examples: list[Example], share: float) -> None:
        """This share of all the steps of AdamW. A view is drawn by its weight, and less often if it is dear."""
        random, slope_of = self._random, grad(_misfit)
        boosted = [np.where(one.weights > 0, CROP_BOOST * one.weights, one.weights) for one in examples]
        tables = [self._scaling.scaled(one.table) for one in examples]
        totals = np.array([np.abs(weights).sum() for weights in boosted], float)
        chances = totals / np.sqrt([len(weights) + 100 for weights in boosted])
        chances /= chances.sum()
        noise = NOISE * random.standard_normal((VIEWS * max(map(len, tables)) + 1, tables[0].shape[1]), np.float32)
        for step in islice(self._steps, round(share * STEPS)):
            picked = random.choice(len(examples), VIEWS, p=chances)
            table = np.vstack([tables[i] + noise[random.integers(len(noise))] for i in picked])
            table += noise[random.integers(len(noise) - len(table)) :][: len(table)]
            weights = np.concatenate([boosted[i] * np.float32(1 / (chances[i] * totals.sum() * VIEWS)) for i in picked])
            guess = np.concatenate([examples[i].guess for i in picked])
            batch = Example(table, _joined([examples[i].hearing for i in picked]), guess, weights)
            slope = flatten(slope_of(self._unflatten(self._values), batch))[0]
            self._mean += 0.1 * (slope - self._mean)
            self._square += 0.01 * (slope * slope - self._square)
            rate = RATE * min(step / 100, 1, 2.01 - 2 * step / STEPS)
            self._values -= rate * (
                self._mean / (np.sqrt(self._square / (1 - 0.99**step)) + 1e-7) + DECAY * self._values
            )

    def stored(self) -> StoredNetwork:
        first, (out, bias), *rounds = self._unflatten(self._values)
        network = self._scaling.stored([first, (out[:, None], bias - np.log(CROP_BOOST))])
        network.rounds = [tuple(map(rounded, parts)) for parts in rounds]
        return network
