"""All that is fitted to labelled fields: a few small networks, which `benchmarks/fit_adaptive.py` writes to a file."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from weedctl.vision.classifiers.adaptive.graph import Graph, hear
from weedctl.vision.kernel import fast_kernel
from weedctl.vision.view import Float32s

FITTED = Path(__file__).with_name("fitted.json")

Stage = Literal["leaf", "position", "looks", "context"]
Inputs = Mapping[str, Float32s | float]
"""By name, a value for each segment, or one for them all."""
Matrix = list[list[float]]


class StoredNetwork(msgspec.Struct):
    ranges: dict[str, tuple[float, float]]  # for each input, in order, the values that the fitting saw
    layers: list[tuple[Matrix, list[float]]]  # weights, a row for each unit, and biases
    rounds: list[tuple[Matrix, Matrix, Matrix, list[float]]] = []  # as `Round`


class StoredModel(msgspec.Struct):
    spreads: dict[str, float]
    networks: dict[Stage, StoredNetwork]
    version: Literal[1] = 1


class Round(NamedTuple):
    """One exchange between neighbours. The weights have a column for each unit."""

    say: Float32s
    by_heard: Float32s
    by_own: Float32s
    biases: Float32s


class Network:
    """Layers of rectified linear units, with one output: log odds. Before the last, neighbours may have their say."""

    def __init__(self, stored: StoredNetwork) -> None:
        self.names = tuple(stored.ranges)
        self._ranges = np.array(list(stored.ranges.values()), np.float32)
        self._layers = [(np.array(w, np.float32).T.copy(), np.array(b, np.float32)) for w, b in stored.layers]
        self._rounds = [Round(*(np.array(part, np.float32) for part in parts)) for parts in stored.rounds]

    def odds(self, inputs: Inputs, count: int, graph: Graph | None = None) -> Float32s:
        # Beyond what it was fitted on, a network would only guess.
        values = _clipped(tabulate(inputs, self.names, count), self._ranges).T
        for weights, biases in self._layers[:-1]:
            values = _rectified(values @ weights, biases)
        for say, by_heard, by_own, biases in self._rounds:
            assert graph
            values += _rectified(hear(graph, values @ say) @ by_heard + values @ by_own, biases)
        weights, biases = self._layers[-1]
        return np.asarray(values @ weights[:, 0] + biases)


@fast_kernel
def _clipped(table: Float32s, ranges: Float32s) -> Float32s:
    """A NaN stays one, so that a damaged memory shows in the odds."""
    for row in range(len(table)):
        least, most = ranges[row, 0], ranges[row, 1]
        for i in range(table.shape[1]):
            value = table[row, i]
            table[row, i] = least if value < least else most if value > most else value
    return table


@fast_kernel
def _rectified(values: Float32s, biases: Float32s) -> Float32s:
    for i in range(len(values)):
        for unit in range(len(biases)):
            values[i, unit] = max(values[i, unit] + biases[unit], np.float32(0))
    return values


def tabulate(inputs: Inputs, names: tuple[str, ...], count: int) -> Float32s:
    table = np.empty((len(names), count), np.float32)
    for index, name in enumerate(names):
        table[index] = inputs[name]
    return table


class Model:
    def __init__(self, stored: StoredModel) -> None:
        self.spreads = np.array(list(stored.spreads.values()), np.float32)
        """How much each feature of appearance usually varies within one field's crop."""
        self.networks = {stage: Network(network) for stage, network in stored.networks.items()}

    def odds(self, stage: Stage, inputs: Inputs, count: int, graph: Graph | None = None) -> Float32s:
        return self.networks[stage].odds(inputs, count, graph)


@cache
def load_model(path: Path = FITTED) -> Model:
    return Model(msgspec.json.decode(path.read_bytes(), type=StoredModel))


def chance(odds: Float32s) -> Float32s:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * odds))
