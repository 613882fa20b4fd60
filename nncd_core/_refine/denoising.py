"""Taking white noise out of the tracks, with a Wiener filter in time for each of their modes."""

import math

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import left_singular

MARGIN = 1.5  # a frequency is dropped where its power is below this many times the noise
_BAND = 0.04  # the share of all frequencies, on either side, over which power is averaged
_LEAST_BAND = 3
_MOST_CHANGE = 3.0  # in standard deviations of the noise, so that a cut or a jolt stays sharp


def _running_mean(rows: Array, reach: int) -> Array:
    be, count = backend_of(rows), rows.shape[0]
    xp, index = be.xp, be.arange(count)
    sums = xp.cumulative_sum(rows, axis=0, include_initial=True)
    first, last = xp.maximum(index - reach, 0), xp.minimum(index + reach + 1, count)
    total = xp.take(sums, last, axis=0) - xp.take(sums, first, axis=0)
    return total / xp.astype(last - first, rows.dtype)[:, None]


def denoised(tracks: Array, noise: float) -> Array:
    """Complete (F, 2, P) tracks, given the variance of their noise. Unordered frames do no harm."""
    xp, (frames, _, count) = backend_of(tracks).xp, tracks.shape
    rows = xp.reshape(tracks, (-1, count))
    axes = left_singular(rows.T)[1]
    modes = xp.reshape(rows @ axes, (frames, 2, -1))
    # Followed by its reverse, a sequence has no jump where it wraps round.
    spectra = xp.fft.rfft(xp.concat([modes, xp.flip(modes, axis=0)]), axis=0, norm="ortho")
    power = _running_mean(
        xp.mean(xp.abs(spectra) ** 2, axis=1), max(_LEAST_BAND, round(_BAND * frames))
    )
    spectra *= (MARGIN * noise / xp.maximum(power, MARGIN * noise))[:, None, :]
    excess = xp.fft.irfft(spectra, n=2 * frames, axis=0, norm="ortho")[:frames, ...]
    excess, most = (
        xp.reshape(xp.reshape(excess, (2 * frames, -1)) @ axes.T, tracks.shape),
        _MOST_CHANGE * math.sqrt(noise),
    )
    return tracks - xp.clip(excess, -most, most)
