"""Conjugate gradients for frames that chains join."""

from collections.abc import Callable

import numpy as np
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


def coupling(
    chains: Chains, banded: Callable[..., Array] = multiply_banded
) -> Callable[[Array], Array]:
    """The product of (F, cP) moves with what the frames' own systems leave out of the Hessian."""
    views, links = chains.views, [(link, _precision(link)) for link in chains.links]

    def times(moves: Array) -> Array:
        xp, frames = array_namespace(moves), moves.shape[0]
        if views is not None:
            moves = xp.reshape(views[..., None] * moves[:, None, :], (frames, -1))
        first, *others = (banded(own.bands, moves, own.share) @ whole for own, whole in links)
        pulls = sum(others, first)
        if views is None:
            return pulls
        return (views[:, None, :] @ xp.reshape(pulls, (frames, 3, -1)))[:, 0, :]

    return times


def conjugate_gradients(
    chains: Chains, inverses: Array, right: Array, alone: Array, banded: Callable[..., Array]
) -> Array:
    """Each window's moves, from those that solve each frame's system `alone`."""
    xp, cuts = array_namespace(right), chains.cuts

    def given(values: np.ndarray) -> Array:
        return xp.asarray(values, dtype=right.dtype, device=device(right))

    owners = np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))
    members = given(np.eye(len(cuts) - 1)[owners]) if owners[-1] else None

    def within_windows(bands: Array) -> Array:
        lags = range(bands.shape[0])
        return bands * given(1.0 * np.array([np.roll(owners, -lag) == owners for lag in lags]))

    def dot(first: Array, second: Array) -> Array:
        """For each frame, that of its window."""
        if members is None:
            return xp.reshape(first, (-1,)) @ xp.reshape(second, (-1,)) + LEAST_PRODUCT
        own = (first[:, None, :] @ second[..., None])[..., 0]
        return members @ (members.T @ own) + LEAST_PRODUCT

    if members is not None:
        links = (link._replace(bands=within_windows(link.bands)) for link in chains.links)
        chains = chains._replace(links=tuple(links))
    residual, direction = (xp.reshape(a, (cuts[-1], -1)) for a in (right, alone))
    image, now = residual, dot(direction, residual)  # the image is M times the direction
    steps, coupled = [], coupling(chains, banded)
    for left in reversed(range(chains.steps)):
        product = image + coupled(direction)
        length = now / dot(direction, product)
        steps.append(length * direction)
        if left:
            residual = residual - length * product
            guess = (inverses @ residual[..., None])[..., 0]
            before, now = now, dot(guess, residual)
            ratio = now / before
            direction, image = guess + ratio * direction, residual + ratio * image
    return xp.reshape(sum(steps[1:], steps[0]), right.shape)
