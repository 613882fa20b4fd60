"""Numbers as text, a whole array at a time, which is several times as fast as Python's formats.

A cell is a row of bytes of a fixed width, with zeros wherever it has no character. Cells are set
side by side, and the zeros are dropped at the end.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

# A number is five words of four bytes, each looked up in a table: the separator, the sign and two
# digits; four digits; the point and three digits; four digits; four digits.
_WORDS, _DECIMALS, _LARGEST = 5, 11, 999_999
_POWERS = 10.0 ** np.arange(_DECIMALS + 1)


@cache
def _table(count: int, prefix: bytes = b"", trim: str = "") -> np.ndarray:
    """The word for each number of `count` digits; then each again, for where `trim` zeros go."""
    digits = np.arange(10**count)[:, None] // 10 ** np.arange(count)[::-1] % 10
    way = -1 if trim == "trailing" else 1
    kept = np.logical_or.accumulate(digits[:, ::way] > 0, axis=1)[:, ::way]
    kept[:, -1] |= trim == "leading but one"
    words = np.zeros((2, 10**count, 4), np.uint8)
    words[..., : len(prefix)] = list(prefix)
    words[..., 4 - count :] = [digits + ord("0"), (digits + ord("0")) * kept]
    if trim == "trailing":
        words[1, 0] = 0  # a whole number has no point
    return words.view(np.uint32).ravel()


def _split(numbers: np.ndarray, divisor: int) -> tuple[np.ndarray, np.ndarray]:
    high = numbers // divisor  # far faster than `divmod`
    return high, numbers - high * divisor


def number_cells(values: np.ndarray, digits: int, separator: bytes) -> np.ndarray:
    """Each value after the one-byte separator, as "%g" has it with up to 9 significant digits."""
    values = np.asarray(values, float)
    sizes = np.abs(values)
    plain = (sizes >= 10.0 ** max(-4, digits - 1 - _DECIMALS)) & (
        sizes < min(_LARGEST, 10**digits - 1)
    )
    sizes[~plain] = 1.0
    decimals = np.minimum(digits - 1 - np.floor(np.log10(sizes)).astype(np.intp), _DECIMALS)
    fixed = np.rint(sizes * _POWERS[decimals]).astype(np.int64)
    fixed *= _POWERS.astype(np.int64)[_DECIMALS - decimals]
    whole, fraction = _split(fixed, 10**_DECIMALS)
    (first, second), (third, rest) = _split(whole, 10**4), _split(fraction, 10**8)
    fourth, fifth = _split(rest, 10**4)
    signed = np.concatenate([_table(2, separator + sign, "leading")[100:] for sign in (b"", b"-")])
    words = np.empty((*values.shape, _WORDS), np.uint32)
    words[..., 0] = signed[first + 100 * (values < 0)]
    words[..., 1] = _table(4, trim="leading but one")[second + 10**4 * (first == 0)]
    words[..., 2] = _table(3, b".", "trailing")[third + 10**3 * (rest == 0)]
    words[..., 3] = _table(4, trim="trailing")[fourth + 10**4 * (fifth == 0)]
    words[..., 4] = _table(4, trim="trailing")[fifth + 10**4]
    texts, unknown = words.view(f"S{4 * _WORDS}")[..., 0], np.isnan(values)
    texts[unknown] = separator + b"nan"
    others = ~(plain | unknown)
    texts[others] = [b"%b%.*g" % (separator, digits, value) for value in values[others].tolist()]
    return words.view(np.uint8)


def text_cells(texts: Sequence[str]) -> np.ndarray:
    return np.array([text.encode() for text in texts])[:, None].view(np.uint8)


def joined(cells: Sequence[np.ndarray]) -> bytes:
    """The text of these columns of cells, whose other axes broadcast to the rows."""
    rows = np.broadcast_shapes(*(column.shape[:-1] for column in cells))
    text = np.concatenate([np.broadcast_to(c, (*rows, c.shape[-1])) for c in cells], axis=-1)
    return text.tobytes().translate(None, b"\0")
