"""How much each segment resembles this field's crop, and its weeds.

Each kind has a normal distribution over the features, once for single segments and once for their clusters. With no
weeds to learn from, theirs is a wider copy of the crop's, so that what is unlike the crop still counts against it.
The features come in groups, and each group is judged given those before it: colour given the light, and so on.
"""

import math

import numpy as np

from weedctl.vision.classifiers.adaptive.features import APPEARANCE, COLOUR, LIGHT, SIZE, TEXTURE
from weedctl.vision.classifiers.adaptive.leaves import Leaves
from weedctl.vision.classifiers.adaptive.memory import TERMS
from weedctl.vision.classifiers.adaptive.model import Inputs
from weedctl.vision.kernel import fast_kernel
from weedctl.vision.view import Float32s, Float64s

SCALES = ("segment", "cluster")
GROUPS = {"light": len(LIGHT), "colour": len(COLOUR), "texture": len(TEXTURE) + len(SIZE), "size": 1}
PLANT_MM2 = 200.0  # a cluster much larger than this counts as one sample, so one thistle does not become the crop
PRIOR_SAMPLES = 3.0  # what is usual counts as this many samples
PRIOR_VARIANCE = np.array([[1.0, 2.0], [0.5, 1.5]])  # by scale and kind
LEAST_VARIANCE = np.array([0.5] * len(LIGHT) + [0.03] * (TERMS - 1 - len(LIGHT)))
WHOLE_SAMPLES = 0.3  # and the mean of both kinds as this many in the mean of each
SHARED = 0.2  # each kind takes this share of its covariance from the other
MIMIC_SAMPLES, MIMIC_SEPARATION = 2.0, 0.8
WRONG_RATIO = 3.0  # of squared distances
ORDINARY = 10.0  # a squared distance
TAILS = 4.0  # as of Student's t: an outlier counts less, as evidence and as a sample

_SIZES = np.array(list(GROUPS.values()))
_IN_GROUP = np.eye(len(GROUPS), dtype=np.float32).repeat(_SIZES, 1)
_BY_DISTANCE, _BY_SURPRISE = np.array([1 / (TAILS + _SIZES), TAILS + _SIZES / 2], np.float32)[..., None]
_LIGHTS = len(LIGHT)


class Samples:
    """The segments of a view, as terms to be summed in `FieldMemory.moments`."""

    def __init__(self, leaves: Leaves) -> None:
        self.terms = np.empty((2, TERMS, len(leaves.leaf_mm2)), np.float32)
        self.terms[:, 0], self.terms[:, -1] = 1, np.log(leaves.cluster_mm2)
        self.terms[:, 1:-1] = leaves.appearance.transpose(0, 2, 1)
        self.weights = leaves.leaf_mm2 / (leaves.cluster_mm2 + PLANT_MM2)

    def moments(self, crop_chance: Float32s, shares: Float32s) -> Float32s:
        """Chances are squared, so that a segment in doubt teaches little of either kind."""
        weights = np.array([crop_chance, 1 - crop_chance]) ** 2 * (shares * self.weights)
        weighted = (self.terms[:, None] * weights[:, None]).reshape(2, 2 * TERMS, -1)
        return np.asarray(weighted @ self.terms.transpose(0, 2, 1)).reshape(2, 2, TERMS, TERMS)


class Appearance:
    def __init__(self, moments: Float64s) -> None:
        self.crop_samples, self.weed_samples = map(float, moments[0, :, 0, 0])
        self._means, self._spreads = np.empty((2, 2, 2, TERMS - 1), np.float32)
        self._whitening = np.zeros((2, 2, TERMS - 1, TERMS), np.float32)
        self.separation = _fit(moments, self._means, self._spreads, self._whitening)
        self.weeds_mimic_crop = self.weed_samples > MIMIC_SAMPLES and self.separation < MIMIC_SEPARATION

    def compare(self, samples: Samples) -> tuple[Inputs, Inputs, Float32s]:
        """The evidence; each segment's features in spreads from the crop's, since as they are they would tell the
        fields apart; and for each kind and segment a weight that is less for an outlier.
        """
        whitened = self._whitening.reshape(2, -1, TERMS) @ samples.terms
        whitened *= whitened
        distances = _IN_GROUP @ whitened.reshape(2, 2, TERMS - 1, -1)  # by scale, kind, group and segment
        surprise = np.log(1 + distances * _BY_DISTANCE)
        widths = np.log(self._whitening.diagonal(1, 2, 3)) @ _IN_GROUP.T
        odds = (surprise[:, 1] - surprise[:, 0]) * _BY_SURPRISE + (widths[:, 0] - widths[:, 1])[..., None]
        inputs: dict[str, Float32s | float] = {
            "crop_samples": math.log1p(self.crop_samples),
            "new_light": surprise[0, 0, 0],
        }
        for scale, name in enumerate(SCALES):
            for index, group in enumerate(("colour", "texture"), 1):
                inputs[f"{name}_{group}_odds"] = odds[scale, index]
                inputs[f"{name}_{group}_unlike_crop"] = surprise[scale, 0, index]
        own, over_crop = (samples.terms[:, 1:] - self._means[:, 0, :, None]) / self._spreads[:, 0, :, None]
        inputs |= {
            f"{name}_over_crop": over_crop[APPEARANCE.index(name)] for name in ("leaf_width", "leaf_area", "rim")
        }
        inputs |= {
            "darker": np.maximum(-over_crop[APPEARANCE.index("brightness")], 0),
            "size_odds": odds[1, -1],
            "larger": np.maximum(over_crop[-1], 0),
            "smaller": np.maximum(-over_crop[-1], 0),
        }
        typical = np.minimum((TAILS + TERMS) / (TAILS + distances[1, :, 1:].sum(1)), 1)
        return inputs, dict(zip(APPEARANCE[len(LIGHT) :], own[len(LIGHT) :], strict=False)), typical

    def ordinary(self, samples: Samples, weights: Float32s) -> Float32s:
        """A share that is less for what stands out from the crop, after any change that all these samples share."""
        offsets = self._whitening[1, 0, len(LIGHT) :] @ samples.terms[1]
        offsets -= (offsets @ weights / (weights.sum() + 0.5))[:, None]
        return np.asarray((ORDINARY / np.maximum(np.einsum("ij,ij->j", offsets, offsets), ORDINARY)) ** 2)

    def feature_means(self, spreads: Float32s) -> dict[str, tuple[float, float, float]]:
        spread = 0.5 * (self._spreads[0, 0] + self._spreads[0, 1])
        crop, weed, spread = (np.array([*self._means[0], spread])[:, :-1] * spreads).tolist()
        return dict(list(zip(APPEARANCE, zip(crop, weed, spread, strict=True), strict=True))[len(LIGHT) :])


@fast_kernel
def _fit(moments: Float64s, means: Float32s, spreads: Float32s, whitening: Float32s) -> float:
    """Fills the three arrays, and returns the separation of the two kinds.

    The whitening takes a segment's terms to its offsets from the mean in standard deviations, each given those before.
    """
    size, separation = TERMS - 1, 0.0
    root = np.empty((size, size))
    for scale in range(2):
        both = moments[scale]
        for kind in range(2):
            mean, matrix = means[scale, kind], whitening[scale, kind]
            for i in range(size):
                whole = (both[0, 0, i + 1] + both[1, 0, i + 1]) / (both[0, 0, 0] + both[1, 0, 0] + 1e-9)
                mean[i] = (both[kind, 0, i + 1] + WHOLE_SAMPLES * whole) / (both[kind, 0, 0] + WHOLE_SAMPLES)
                for j in range(i + 1):  # Cholesky's factor, a row at a time
                    left = LEAST_VARIANCE[i] * (i == j)
                    for of in range(2):
                        sums = both[of, 0]
                        scatter = both[of, i + 1, j + 1] - sums[i + 1] * sums[j + 1] / (sums[0] + 1e-9)
                        scatter += PRIOR_SAMPLES * PRIOR_VARIANCE[scale, of] * (i == j)
                        left += (1 - SHARED if of == kind else SHARED) * scatter / (sums[0] + PRIOR_SAMPLES)
                    spreads[scale, kind, i] = math.sqrt(abs(left))
                    for k in range(j):
                        left -= root[i, k] * root[j, k]
                    root[i, j] = math.sqrt(left) if i == j else left / root[j, j]
                matrix[i, 0], matrix[i, i + 1] = -mean[i], 1
                for term in range(i + 2):
                    for k in range(i):
                        matrix[i, term] -= root[i, k] * matrix[k, term]
                    matrix[i, term] /= root[i, i]
    for kind in range(2):
        apart = 0.0
        for i in range(_LIGHTS, size):
            offset = 0.0
            for j in range(size):
                offset += whitening[1, kind, i, j + 1] * (means[1, 0, j] - means[1, 1, j])
            apart += offset * offset
        separation += math.log1p(apart) / 2
    return separation


def resembles_weeds(in_view: Float32s, learned: Float64s) -> bool:
    """Whether the crop in a view is far nearer to the weeds that were learned than to the crop. Both are moments."""
    sums = [in_view[1, 0, 0].tolist(), *learned[1, :, 0].tolist()]
    if any(terms[0] < 1 for terms in sums):
        return False
    here, crop, weed = ([term / terms[0] for term in terms[1 + len(LIGHT) : -1]] for terms in sums)
    return math.dist(here, crop) ** 2 > WRONG_RATIO * (math.dist(here, weed) ** 2 + 1)
