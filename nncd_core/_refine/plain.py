"""Rounds under the shape prior alone, on the host, for a coarse copy of a scene.

They are those of `Refinement.refitted` and `Refinement.stepped`, many in one call of a kernel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backend import loops
from .refinement import Refinement
from .state import Posterior, State
from .terms import Annealing
from .terms.shape import ShapePrior

_MOMENTUM = 3  # its column in the kernel's table


class Round(NamedTuple):
    annealing: Annealing
    alignments: int = 1  # a state that is far from aligned needs more
    momentum: float = 0.0
    is_full: bool = True  # whether it renews the posterior


class Progress(NamedTuple):
    run: Refinement  # after the last round
    surprises: np.ndarray  # `Refinement.surprise` before each step
    logdet: float  # of a frame's Hessian in the last step, if that was full


def after(rounds: Sequence[Round], run: Refinement) -> Progress:
    """Where the rounds take an orthographic run. It needs no terms yet."""
    if not rounds:
        return Progress(run, np.empty(0), 0.0)
    table = np.array([(*own.annealing[:2], *own[1:]) for own in rounds], float)
    if run.previous is None:
        table[0, _MOMENTUM] = 0
    state, previous = run.state, run.state.depths if run.previous is None else run.previous[:, 0]
    given = state.points, state.rotations, state.sizes, run.posterior.covariance, previous
    points, rotations, sizes, doubt, depths = own = [np.array(a, float, order="C") for a in given]
    prior, scores = (np.empty(points.shape[1:]), np.empty_like(doubt)), np.empty((len(rounds), 2))
    loops().plain_rounds(tuple(own), prior, table, scores)
    state = State(points, rotations, sizes, state.camera)
    posterior, annealing = Posterior.certain(state)._replace(covariance=doubt), rounds[-1].annealing
    run = Refinement(run.scene, state, posterior, annealing, {}, depths[:, None])
    return Progress(run.with_term(ShapePrior(*prior)), scores[:, 0], float(scores[-1, 1]))
