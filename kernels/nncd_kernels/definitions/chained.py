"""Conjugate gradients for frames that chains join."""

import itertools
from collections.abc import Callable

from array_api_compat import array_namespace, device

from .. import LEAST_PRODUCT, Array, Chains, Link


def multiply_banded(bands: Array, rows: Array, shift: float) -> Array:
    """(B − shift I) times (F, n) rows, for a symmetric B with B[f, f + lag] = bands[lag, f]."""
    xp, count = array_namespace(rows), rows.shape[0]
    mixed = (bands[0, :, None] - shift) * rows
    for lag in range(1, min(bands.shape[0], count)):
        band, none = bands[lag, :-lag, None], xp.zeros_like(rows[:lag, :])
        mixed = mixed + xp.concat([band * rows[lag:, :], none])
        mixed = mixed + xp.concat([none, band * rows[:-lag, :]])
    return mixed


def _precision(link: Link) -> Array:
    """Its (3P, 3P) Λ."""
    xp, size = array_namespace(link.metric), link.reader.shape[1]
    axes = xp.eye(3, dtype=link.metric.dtype, device=device(link.metric))
    alike = xp.reshape(axes[:, None, :, None] * link.metric[None, :, None, :], (size, size))
    return alike + link.reader.T @ (link.core @ link.reader)


def coupling(chains: Chains) -> Callable[[Array], Array]:
    """The product of (F, cP) moves with what the frames' own systems leave out of the Hessian."""
    views, links = chains.views, [(link, _precision(link)) for link in chains.links]

    def times(moves: Array) -> Array:
        xp, frames = array_namespace(moves), moves.shape[0]
        if views is not None:
            moves = xp.reshape(views[..., None] * moves[:, None, :], (frames, -1))
        first, *others = (
            multiply_banded(own.bands, moves, own.share) @ whole for own, whole in links
        )
        pulls = sum(others, first)
        if views is None:
            return pulls
        return (views[:, None, :] @ xp.reshape(pulls, (frames, 3, -1)))[:, 0, :]

    return times


def _descend(chains: Chains, inverses: Array, residual: Array) -> Array:
    """The (F, cP) moves of one window."""
    xp, coupled = array_namespace(residual), coupling(chains)
    moves = direction = image = xp.zeros_like(residual)  # the image is M times the direction
    now = 1.0
    for _ in range(chains.steps):
        guess = (inverses @ residual[..., None])[..., 0]
        before, now = now, xp.sum(guess * residual) + LEAST_PRODUCT
        direction, image = guess + now / before * direction, residual + now / before * image
        product = image + coupled(direction)
        length = now / (xp.sum(direction * product) + LEAST_PRODUCT)
        moves, residual = moves + length * direction, residual - length * product
    return moves


def conjugate_gradients(chains: Chains, inverses: Array, right: Array) -> Array:
    """Each window's moves, with the frames' own systems M as the preconditioner."""
    xp, moves = array_namespace(right), []
    for own in itertools.starmap(slice, itertools.pairwise(chains.cuts)):
        links = tuple(link._replace(bands=link.bands[:, own]) for link in chains.links)
        window = chains._replace(
            links=links, views=None if chains.views is None else chains.views[own, :]
        )
        rows = xp.reshape(right[own, ...], (own.stop - own.start, -1))
        moves.append(_descend(window, inverses[own, ...], rows))
    return xp.reshape(xp.concat(moves), right.shape)
