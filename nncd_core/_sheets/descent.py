"""From a net to its depths: the maximum-depth start, isometry, and ways out of wrong bends."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import centred, quantile
from .isometry import Isometry, Loss
from .warps import least

TAUT = Loss(width=0.03)
_LOOSE = Loss(width=0.1)  # for the first steps from a guess
_PRESSURES = (0.1, 0.003)  # at the start of the inflation and at its end
_INFLATION_WIDTHS = (2.0, 0.15)  # likewise: at first, every edge is too long
_FIRST_SLACK, _SLACK_SHARE = 0.1, 2 / 3  # a slack edge's weight rises to 1 in this share of rounds
# A steep sheet hides the tracks' noise, so the plain energy favours too much relief. Noise counts
# with this power of the share of the lengths that lies across the view, and that is divided out.
_FORESHORTENING = 4
_MOMENTUM = 0.5
_ARC_ROUNDS = 3  # the arcs are renewed so often
_PATIENCE, _LEAST_FALL = 5, 0.005  # it goes on while so many rounds take this share off the energy
_MOST_ROUNDS = 60
_GUESS_STEPS = 3
_MOST_COMPARED = 512  # frames among which each frame's like is sought
_CUT_WIDTH = 0.3  # of the line along which a part of the sheet is mirrored, in its own axes


@dataclass(frozen=True)
class Estimate:
    term: Isometry
    ranges: Array  # (F, L) logarithms
    lengths: Array  # (E,), along the sheet; their mean is 1

    @cached_property
    def _rest(self) -> tuple[Array, Array]:
        """(F, E) chords at rest, and (F,) energies."""
        chords = self.term.chords(self.ranges)
        lengths = self.lengths / self.term.arcs(self.ranges, chords)
        energies = self.term.energy(self.ranges, lengths, TAUT)
        return lengths, energies / self.term.breadths(chords) ** _FORESHORTENING

    @property
    def energies(self) -> Array:
        return self._rest[1]

    @cached_property
    def energy(self) -> float:
        """For an edge in a frame."""
        xp = backend_of(self.ranges).xp
        return float(xp.sum(self.energies) / xp.sum(self.term.weights))

    @cached_property
    def excess(self) -> Array:
        """(F, E): by how much each edge is too long."""
        return self.term.chords(self.ranges).lengths - self._rest[0]

    @property
    def strain(self) -> float:
        """The median miss of a trusted edge, as a share of the mean length."""
        xp, weights = backend_of(self.ranges).xp, self.term.weights
        return float(quantile(xp.abs(self.excess)[weights >= quantile(weights, 0.5) / 2], 0.5))

    @property
    def relief(self) -> Array:
        """(F, L): the ranges, about a plane that faces the camera."""
        return centred(self.ranges - self.term.frontal)

    def with_relief(self, relief: Array) -> Estimate:
        return replace(self, ranges=self.ranges + centred(relief) - self.relief)

    def in_frames(self, frames: Array) -> Estimate:
        ranges = backend_of(frames).xp.take(self.ranges, frames, axis=0)
        return Estimate(self.term.in_frames(frames), ranges, self.lengths)

    def refocused(self, inverse_focal: float) -> Estimate:
        """Much the same shapes, seen through another lens."""
        term, ratio = (
            Isometry(self.term.net, inverse_focal),
            inverse_focal / self.term.inverse_focal,
        )
        middles = self.ranges - centred(self.ranges) - math.log(ratio)
        return Estimate(term, middles + centred(term.frontal) + ratio * self.relief, self.lengths)


def _between(bounds: tuple[float, float], share: float) -> float:
    return bounds[0] * (bounds[1] / bounds[0]) ** share


def _bounding(term: Isometry, chords: Array, lengths: Array, loss: Loss) -> Array:
    """The lengths, with a mean of 1, that the (F, E) chords exceed least."""
    xp = backend_of(chords).xp
    longest = xp.max(xp.where(term.weights > xp.max(term.weights, axis=0) / 8, chords, 0.0), axis=0)
    for _ in range(2):
        excess = chords - 0.999 * xp.minimum(lengths, longest)
        taut = term.stiffness(excess, loss)
        give = 1 / xp.sum(taut, axis=0)
        means = xp.sum(taut * chords, axis=0) * give
        # A seldom seen edge is charged less for its length, or it would shrink to nothing.
        give = give * xp.mean(term.weights, axis=0)
        price = xp.maximum(xp.mean(means) - 1, 0.0) / xp.mean(give)
        lengths = xp.maximum(means - price * give, means / 2)
    return lengths / xp.mean(lengths)


def inflate(term: Isometry, rounds: int) -> Estimate:
    """Every landmark as far away as lengths of a fixed sum allow."""
    xp = backend_of(term.frontal).xp
    sizes = xp.vecdot(term.chords(term.frontal).lengths, term.weights) / xp.sum(
        term.weights, axis=1
    )
    ranges = previous = term.frontal - xp.log(sizes)[:, None]
    lengths = xp.max(term.chords(ranges).lengths, axis=0)
    for index in range(rounds):
        share, chords = index / (rounds - 1), term.chords(ranges)
        loss = Loss(_between(_INFLATION_WIDTHS, share), 0.0, _between(_PRESSURES, share))
        lengths = _bounding(term, chords.lengths, lengths, loss)
        stepped = term.step(ranges, lengths, loss)
        ranges, previous = stepped + _MOMENTUM * (index > 1) * (stepped - previous), stepped
    return Estimate(term, previous, lengths)


def _tightening(estimate: Estimate, slack_rounds: float) -> Iterator[Estimate]:
    """Alternate lengths and ranges. For some rounds, slack edges count for less."""
    term, lengths, xp = estimate.term, estimate.lengths, backend_of(estimate.ranges).xp
    ranges = previous = estimate.ranges
    for index in itertools.count():
        slack = _FIRST_SLACK ** (1 - index / slack_rounds) if index < slack_rounds else 1.0
        loss, chords = TAUT._replace(slack=slack), term.chords(ranges)
        if index % _ARC_ROUNDS == 0:
            arcs = term.arcs(ranges, chords)
        along = chords.lengths * arcs
        weights = term.stiffness(along - lengths, loss)
        lengths = xp.sum(weights * along, axis=0) / xp.sum(weights, axis=0)
        misfit = xp.sum(weights * (along - lengths) ** 2) / (2 * xp.sum(term.weights))
        loss = loss._replace(pressure=_FORESHORTENING * misfit)
        stepped, scale = term.step(ranges, lengths / arcs, loss), xp.mean(lengths)
        # Lengths and slopes can grow together at little cost, which only momentum covers quickly.
        ranges = stepped + index / (index + 3) * (stepped - previous) - xp.log(scale)
        previous, lengths = stepped - xp.log(scale), lengths / scale
        yield Estimate(term, previous, lengths)


def tighten(estimate: Estimate, rounds: int, from_slack: bool = False) -> Estimate:
    """After so many rounds. An inflated estimate has slack edges, and must come `from_slack`."""
    steps = _tightening(estimate, from_slack * _SLACK_SHARE * rounds)
    return next(itertools.islice(steps, rounds - 1, None))


def converge(estimate: Estimate) -> Estimate:
    """Tightened until the energy hardly falls."""
    for later in itertools.islice(_tightening(estimate, 0), _PATIENCE - 1, _MOST_ROUNDS, _PATIENCE):
        if not later.energy < (1 - _LEAST_FALL) * estimate.energy:
            return later if later.energy < estimate.energy else estimate
        estimate = later
    return estimate


def _likes(term: Isometry) -> Array:
    """(F, 2): for each frame, the two others whose edges look most like its own."""
    be, looks = backend_of(term.frontal), term.chords(term.frontal).lengths
    xp, frames = be.xp, looks.shape[0]
    looks = looks / xp.linalg.vector_norm(looks, axis=1, keepdims=True)
    parts = -(-frames // _MOST_COMPARED)
    found = []
    for start, stop in ((frames * i // parts, frames * (i + 1) // parts) for i in range(parts)):
        alike = looks[start:stop, :] @ looks[start:stop, :].T - 2 * be.eye(stop - start)
        found.append(start + least(-alike, 2)[0])
    return xp.concat(found)


def _partly_mirrored(estimate: Estimate, rng: np.random.Generator) -> Array:
    """Each frame's relief, mirrored on one side of a random line across the sheet."""
    be, relief = backend_of(estimate.ranges), estimate.relief
    xp, frames = be.xp, relief.shape[0]
    angles, shifts = rng.uniform(0, 2 * np.pi, frames), rng.uniform(-0.8, 0.8, (frames, 1))
    sides = be.asarray(np.c_[np.cos(angles), np.sin(angles)]) @ estimate.term.net.axes
    sides = sides - be.asarray(shifts)
    on_line = 1 / (1 + (sides / _CUT_WIDTH) ** 2) ** 3
    level = (xp.vecdot(on_line, relief) / xp.sum(on_line, axis=1))[:, None]
    return xp.where(sides > 0, 2 * level - relief, relief)


def settled(guess: Estimate) -> Estimate:
    """After a few steps that leave the lengths as they are."""
    term, ranges = guess.term, guess.ranges
    for index in range(_GUESS_STEPS):
        ranges = term.step(ranges, guess.lengths, TAUT if index else _LOOSE)
    return replace(guess, ranges=ranges)


def _better(estimate: Estimate, relief: Array) -> Estimate:
    """Each frame as it is, or as it settles from this relief."""
    other = settled(estimate.with_relief(relief))
    wins = (other.energies < estimate.energies)[:, None]
    return replace(estimate, ranges=backend_of(wins).xp.where(wins, other.ranges, estimate.ranges))


def rebend(estimate: Estimate, rng: np.random.Generator, cuts: int) -> Estimate:
    """Try other bends in every frame: its mirror image, partial ones, and those of its likes.

    A bend towards the camera looks almost like one away from it, and no step leads from one to
    the other.
    """
    take, likes = backend_of(estimate.ranges).xp.take, _likes(estimate.term)
    estimate = _better(estimate, -estimate.relief)
    for _ in range(cuts):
        estimate = _better(estimate, _partly_mirrored(estimate, rng))
    for place in range(likes.shape[1]):
        estimate = _better(estimate, take(estimate.relief, likes[:, place], axis=0))
    return estimate
