"""The energy of a sheet that keeps its lengths, and a positive model of its Hessian.

The unknowns are the logarithms s of the landmarks' ranges z along their unit rays r. With
a = ‖rᵢ − rⱼ‖², an edge's chord is d² = (zᵢ − zⱼ)² + a zᵢ zⱼ. For lengths L, a frame costs

    Σ ½ w c² log(1 + (d − L)² / c²) + ½ bending − Σ p s,

where c is the `width`, p are the `pushes`, and w is the edge's weight, times `slack` if d < L.
"""

from typing import NamedTuple

from array_api_compat import array_namespace

from .. import LEAST_STIFFNESS, Array, SheetModel, SheetNet
from .systems import incidence


class Chords(NamedTuple):
    """(F, E) each."""

    lengths: Array
    first: Array  # the ranges of the two ends
    second: Array
    across: Array  # a zᵢ zⱼ


def chords(net: SheetNet, ranges: Array) -> Chords:
    xp = array_namespace(ranges)
    distances = xp.exp(ranges)
    first, second = (xp.take(distances, net.edges[:, end], axis=1) for end in (0, 1))
    across = net.angles * first * second
    return Chords(xp.sqrt((first - second) ** 2 + across), first, second, across)


def _weighted(weights: Array, excess: Array, slack: float) -> Array:
    if slack == 1:
        return weights
    return array_namespace(excess).where(excess > 0, weights, slack * weights)


def edge_stiffness(weights: Array, excess: Array, width: float, slack: float) -> Array:
    """(F, E): an edge's force over its excess length."""
    return _weighted(weights, excess, slack) / (1 + (excess / width) ** 2)


def _bends(net: SheetNet, ranges: Array) -> Array:
    """(F, L): the gradient of the bending energy, which is half their sum."""
    xp = array_namespace(ranges)
    points = net.rays * xp.exp(ranges)[:, None, :]
    return xp.sum((points @ net.bending) * points, axis=1)


def sheet_energies(
    net: SheetNet, ranges: Array, lengths: Array, pushes: Array, width: float, slack: float
) -> Array:
    """The (F,) energies at (F, L) values of s, for (F or 1, E) lengths and (F, L) pushes."""
    xp, excess = array_namespace(ranges), chords(net, ranges).lengths - lengths
    strains = _weighted(net.weights, excess, slack) * xp.log1p((excess / width) ** 2)
    rest = _bends(net, ranges) / 2 - pushes * ranges
    return width**2 / 2 * xp.sum(strains, axis=1) + xp.sum(rest, axis=1)


def sheet_model(
    net: SheetNet, ranges: Array, lengths: Array, pushes: Array, width: float, slack: float
) -> SheetModel:
    """`sheet_energies`, their gradients, and the edges' and pushes' parts of their Hessians."""
    xp, (chord, first, second, across) = array_namespace(ranges), chords(net, ranges)
    excess, rise, shared = chord - lengths, (first - second) / chord, across / (2 * chord)
    stiffness, ends = (
        edge_stiffness(net.weights, excess, width, slack),
        incidence(net.edges, ranges.shape[1], ranges),
    )
    force, by_first, by_second = stiffness * excess, shared + rise * first, shared - rise * second

    def gathered(values: Array) -> Array:
        return (values * by_first) @ xp.maximum(ends, 0.0) + (values * by_second) @ xp.maximum(
            -ends, 0.0
        )

    if slack < LEAST_STIFFNESS:
        stiffness = xp.where(excess > 0, stiffness, LEAST_STIFFNESS * net.weights)
    # A taut edge also resists being tilted.
    tension = xp.maximum(force, 0.0) * (2 * shared) * first * second / (chord * chord)
    return SheetModel(
        sheet_energies(net, ranges, lengths, pushes, width, slack),
        gathered(force) + _bends(net, ranges) - pushes,
        gathered(stiffness * chord) + pushes,
        tension - stiffness * by_first * by_second,
    )
