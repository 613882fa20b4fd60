"""Whether the depth can be trusted, how wrong it is likely to be, and how far to hold it back.

A perfect 2D fit proves nothing, so the evidence is how far the view turns, how much the shape
deforms meanwhile, and whether different starts and different priors agree. Lengths are shares of
the object's size in the image. The constants were fitted on recorded motion with known depth.
"""

import math
from typing import NamedTuple

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import quantile, spread
from .._methods.published import WIDE_TURN, narrow_view, parallax, too_deformed
from ..cameras import view_spread
from .race import Outcome
from .rounds import Refinement

_LEAST_TURN = 30.0  # degrees; enough for an object that hardly deforms
_AGREEMENT = 0.15  # the ambiguity, as a share of the relief, below which a depth is settled
_LAG = 3  # frames over which the shape's change is compared with the view's
_DOUBTFUL_ERROR = 0.3  # the typical error of a result that is not reliable


class Verdict(NamedTuple):
    view_turn: float
    doubt: str | None
    depth_scale: float
    depth_variances: Array  # (F, P), for the depths after scaling


def _size(rows: Array) -> float:
    """The RMS norm of the rows."""
    return float(backend_of(rows).xp.linalg.vector_norm(rows)) / math.sqrt(rows.shape[0])


def _disagreement(depths: Array, other: Array) -> float:
    """The distance between two frames' depths that a third of the frames exceed, mirror aside."""
    xp = backend_of(depths).xp
    squares = (
        xp.vecdot(depths, depths) + xp.vecdot(other, other) - 2 * xp.abs(xp.vecdot(depths, other))
    )
    return math.sqrt(max(float(quantile(squares, 2 / 3)), 0.0))


def _parallax_error(refinement: Refinement) -> float:
    """Triangulation takes deformation for parallax, except along bones."""
    deviations, views = refinement.prior.deviations, refinement.estimate.turns[:, 2, :]
    lag, pairs = min(_LAG, views.shape[0] - 1), refinement.pairs
    xp, starts = refinement.be.xp, spread(views.shape[0] - lag, 4096, views)
    changed, turned = (
        _size(xp.take(rows, starts + lag, axis=0) - xp.take(rows, starts, axis=0))
        for rows in (deviations, views)
    )
    ratio = changed / max(turned, 1e-9)
    return 0.1 * ratio * (1.05 - (pairs.bones if pairs else 0) / (deviations.shape[1] / 3))


def judge(refinement: Refinement, race: Outcome, hold_back: bool) -> Verdict:
    xp, estimate, prior = refinement.be.xp, refinement.estimate, refinement.prior
    depths, (frames, _, columns) = estimate.depths, estimate.points.shape
    turn, relief = view_spread(estimate.turns[:, :2, :]), max(_size(depths), 1e-9)
    raced = xp.take(depths, race.frames, axis=0)
    ambiguity = max(
        _disagreement(raced, race.rival) / relief,
        0.2 * _size(prior.deviations) / parallax(relief, turn),
    )
    unsettled = _disagreement(raced, race.winner) / relief
    doubt = refinement.scene.doubt
    if doubt:
        ambiguity = max(ambiguity, 0.35)
    elif turn < _LEAST_TURN:
        doubt = narrow_view(turn)
    elif turn < WIDE_TURN and ambiguity > _AGREEMENT:
        doubt = too_deformed(turn)
    elif ambiguity > _AGREEMENT and unsettled > (0.5 if turn < 120 else 0.8):
        hold_back = False  # with so wide a view, even a doubtful depth is better than none
        doubt = (
            "quite different depths fit the tracks equally well; move the camera around the "
            "subject, and faster than the subject changes its pose"
        )

    # Depths are known about their centroid only, and the prior gives that a variance of 1 / P.
    variances = refinement.posterior.depth_variances
    if refinement.scene.pointwise:
        variances = variances - prior.sizes[:, None] ** 2 / columns
    variances = xp.maximum(variances, 1e-16)
    deviations = xp.reshape(prior.deviations, (frames, 3, columns))
    motion = sum(deviations[:, axis, :] ** 2 for axis in range(3)) + 1e-16
    own, scale = float(xp.sum(variances)) / frames, 1.0
    error = min(math.hypot(math.sqrt(own), _parallax_error(refinement)), _DOUBTFUL_ERROR)
    if doubt:
        believed = 1 / (1 + (5 * max(ambiguity - _AGREEMENT, 0)) ** 2)
        error = max(error, _DOUBTFUL_ERROR * (1 - believed))
        scale = max(believed, min(0.6, 0.13 / relief)) if hold_back else 1.0
    shares = 0.8 * variances / own + 0.2 * frames * motion / xp.sum(motion)
    return Verdict(turn, doubt, scale, error**2 * shares)
