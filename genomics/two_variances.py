"""Each marker's test where the model has two variances, both estimated anew by REML.

In the eigenbasis, with weights w = 1/(λd + 1) and the sums a = Σwx², b = Σwxy and c = Σwy² over n contrasts,

    −2 log L(λ) = Σ log(λd + 1) + log a + (n − 1) log(c − b²/a),    effect = b/a,    se² = (c − b²/a) / ((n − 1) a),

as in Zhou and Stephens (2012), Nat. Genet. 44:821. Here the sums of all markers at a grid of λ are two matrix products.
They are smooth in log λ, so a polynomial through the points around the best one finds the maximum.
"""

import numpy as np
from numpy.polynomial import polynomial

from ..common.arrays import Floats, Integers
from ..common.runtime.progress import announce
from ..inputs.genotypes import in_blocks
from .eigenbasis import Eigenbasis
from .working_model import WorkingModel

STEP = 0.5
"""In log λ. The sums have no singularity within π of the real line, so at this spacing nine points give six digits."""
WINDOW = np.arange(-4, 5)
REACH = 23
"""Steps to either side of equal variances, which makes λ run from 1e-5 to 1e5."""
NEWTON_STEPS = 4
_TO_COEFFICIENTS = np.linalg.inv(np.vander(WINDOW, increasing=True))


def with_two_variances(model: WorkingModel, markers: Integers) -> Floats:
    """(2, markers): each effect and its standard error, or NaN for a marker that the covariates explain."""
    basis = Eigenbasis.of(model)
    results: list[Floats] = []
    steps = np.arange(-REACH + WINDOW[0], REACH + WINDOW[-1] + 1)
    weights = 1 / (np.outer(basis.values / (basis.values.mean() or 1), np.exp(STEP * steps)) + 1)
    unit = basis.response.std()
    response, volume = basis.response / unit, -np.log(weights).sum(axis=0)
    plain, weighted = (x.astype(basis.rotation.dtype) for x in (weights, weights * response[:, None]))
    c, left = response**2 @ weights, len(response) - 1
    for block in in_blocks(markers):
        announce("Testing the markers", len(results) * len(block) / len(markers))
        x = basis.rotate(block)
        b = (x @ weighted).astype(float)
        a = (np.square(x, out=x) @ plain).astype(float)
        a[a == 0] = np.nan
        squares = np.maximum(c - b**2 / a, np.finfo(float).eps * c)
        effect, log_variance = _at_minimum(volume + np.log(a) + left * np.log(squares), b / a, np.log(squares / a))
        results.append(unit * np.array([effect, np.exp(log_variance / 2) / np.sqrt(left)]))
    return np.hstack(results)


def _at_minimum(deviance: Floats, *others: Floats) -> list[Floats]:
    """The `others` where the deviance is least. All are (markers, grid)."""
    margin = WINDOW[-1]
    best = np.argmin(deviance[:, margin:-margin], axis=1)
    window = best[:, None] + margin + WINDOW
    curve, *fitted = (_TO_COEFFICIENTS @ np.take_along_axis(x, window, axis=1).T for x in (deviance, *others))
    slope, bend, place = polynomial.polyder(curve), polynomial.polyder(curve, 2), np.zeros(len(best))
    for _ in range(NEWTON_STEPS):
        curvature = np.maximum(polynomial.polyval(place, bend, tensor=False), np.finfo(float).eps)
        place = np.clip(place - polynomial.polyval(place, slope, tensor=False) / curvature, -1, 1)
    return [polynomial.polyval(place, coefficients, tensor=False) for coefficients in fitted]
