"""A net of landmarks over the sheet, with an edge between neighbours.

A landmark is a place on the material, not a track: when its track is lost, the tracks around it
carry it on. That is what ties together frames that have no track in common.
"""

from dataclasses import dataclass, replace

import numpy as np

from nncd_kernels import Array

from .._backend import Backend, backend_of
from .._linalg import evenly
from .._lowrank.landmarks import farthest_points
from .screening import Misses, carry, median_of, radii
from .warps import TINY

LEAST_LANDMARKS = 24  # fewer show no surface: each is a neighbour of nearly all the others
_LINKS = 16  # edges from each landmark. Fewer let it fold; more cut across the bends.
_PATCH = 7  # landmarks that show the tangent plane at one of them, itself included
_CANDIDATES = 4  # tracks that are carried through all frames, for each landmark wanted
_COMPARED_FRAMES = 64  # in which distances are compared
_CERTAIN = 0.004  # a landmark this uncertain, as a share of the subject's radius, counts half
_LEAST_TRUST, _DOUBTFUL = 1e-4, 0.01  # a place with less trust than the second is not compared
_ERRATIC = 3.0  # a track that misses by this many times the usual is half as good a landmark


@dataclass(frozen=True)
class Net:
    images: Array  # (F, 2, L), about the principal point
    trust: Array  # (F, L), within (0, 1]
    ends: tuple[Array, Array]  # (E,) each: the edges' landmarks
    incidence: Array  # (E, L): both of those, as ones among zeros
    tangents: tuple[Array, Array]  # (L, L) each: from points to two directions along the sheet
    bending: Array  # (L, L): the quadratic form of the points' distances from tangent planes
    axes: Array  # (2, L): two smooth coordinates across the sheet, with unit variance

    def in_frames(self, frames: Array) -> Net:
        take = backend_of(self.images).xp.take
        images, trust = (take(array, frames, axis=0) for array in (self.images, self.trust))
        return replace(self, images=images, trust=trust)


def _separations(shapes: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """(L, L): the greatest squared distance that each pair shows: the least foreshortened."""
    squares = np.vecdot(shapes, shapes)
    distances = squares[:, :, None] + squares[:, None] - 2 * shapes @ shapes.mT
    counted = trust > np.minimum(0.5 * trust.max(axis=0), 0.1)
    both = counted[:, :, None] & counted[:, None]
    greatest = np.where(both, distances, 0).max(axis=0)
    separations = np.where(both.any(axis=0), greatest, 4 * distances.max(axis=0))
    np.fill_diagonal(separations, -1)
    return separations


def _linked(shapes: np.ndarray, trust: np.ndarray) -> tuple[np.ndarray, ...]:
    """The edges, tangents, bending and axes of a net, from its normalised (F, L, 2) images."""
    count = shapes.shape[1]
    order, eye = np.argsort(_separations(shapes, trust), axis=1), np.eye(count)
    adjacent = eye[order[:, 1 : _LINKS + 1]].any(axis=1)
    adjacent |= adjacent.T
    patches, picks = shapes[:, order[:, :_PATCH]], eye[order[:, :_PATCH]]
    patches = patches - patches.mean(axis=2, keepdims=True)
    patches = (patches * np.sqrt(trust)[..., None, None]).transpose(1, 2, 0, 3)
    patches = patches.reshape(count, _PATCH, -1)
    planes = np.linalg.eigh(patches @ patches.mT)[1][..., -2:]
    off_plane = (np.eye(_PATCH) - 1 / _PATCH - planes @ planes.mT) @ picks
    bending = picks.reshape(-1, count).T @ off_plane.reshape(-1, count)
    axes = np.linalg.eigh(np.diag(adjacent.sum(axis=1)) - adjacent)[1][:, 1:3].T * np.sqrt(count)
    return np.argwhere(np.triu(adjacent)).T, (planes.mT @ picks).transpose(1, 2, 0), bending, axes


def merits(misses: Misses, seen: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """(n,), within [0, 1]: low for tracks that drift, or that are often wrong."""
    counted = misses.judged & trusted
    sizes = np.sqrt(np.sum(counted * misses.sizes**2, axis=0) / np.maximum(counted.sum(axis=0), 1))
    usual = _ERRATIC * median_of(sizes, counted.any(axis=0), 0) + TINY
    return (trusted.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)) ** 2 / (1 + (sizes / usual) ** 2)


def weave(
    images: np.ndarray, trusted: np.ndarray, merit: np.ndarray, wanted: int, be: Backend
) -> Net | None:
    """A net of up to `wanted` landmarks among (F, n, 2) tracks, well spread and of high merit."""
    lives = trusted.mean(axis=0)
    luck = np.random.default_rng(0).random(len(merit))
    columns = np.sort(np.argsort(-merit * np.sqrt(lives) * luck)[: _CANDIDATES * wanted])
    columns = columns[merit[columns] > 0]
    if len(columns) < LEAST_LANDMARKS:
        return None
    places, variances = carry(images, trusted, columns)
    known = np.isfinite(variances)
    middles = (known / np.maximum(known.sum(axis=1, keepdims=True), 1))[:, None] @ places
    sizes = radii(places, known)[:, None]
    trust = np.maximum(1 / (1 + variances / (_CERTAIN * sizes) ** 2), _LEAST_TRUST)
    some = evenly(len(images), _COMPARED_FRAMES)
    shapes = (known[..., None] * (places - middles) / sizes[..., None])[some]
    # Where nothing is known, a landmark waits at its usual place.
    usual = shapes.sum(axis=0) / np.maximum(known[some].sum(axis=0), 1)[:, None]
    shapes = np.where(known[some, :, None], shapes, usual)
    places = np.where(known[..., None], places, middles + sizes[..., None] * usual)
    worth = merit[columns] * np.sqrt(trust.mean(axis=0))
    # A mismatch at the end of a track shows only in the path that is carried on.
    if variances.any():
        sure = trust[some] > _DOUBTFUL
        worth = worth * merits(Misses.of(shapes, sure, sure, np.zeros_like(sure)), sure, sure)
    stacked = shapes.mT.reshape(-1, len(columns))
    kept = farthest_points(stacked, worth, min(wanted, len(columns)))
    ends, tangents, bending, axes = _linked(shapes[:, kept], trust[np.ix_(some, kept)])
    first, second = ends

    def put(array: np.ndarray) -> Array:
        return be.asarray(np.ascontiguousarray(array))

    return Net(
        put(places[:, kept].mT),
        put(trust[:, kept]),
        (put(first), put(second)),
        put(np.eye(len(kept))[ends].sum(axis=0)),
        (put(tangents[0]), put(tangents[1])),
        put(bending),
        put(axes),
    )
