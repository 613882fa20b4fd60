"""Choosing the video frames that go behind the tracks."""

import math
from collections.abc import Callable

from .._errors import InputError

type Backdrop = Callable[[int], bytes]

MOST_BYTES = 15_000_000  # of JPEG: ten seconds at 50 kB a frame. In the page it is a third more.
_JPEG = b"\xff\xd8\xff"  # how every JPEG file starts


def pictures(backdrop: Backdrop, numbers: list[int]) -> dict[int, bytes]:
    """JPEGs by index into the frame `numbers`, asked for in order and spread to fit the budget."""
    chosen: dict[int, bytes] = {}
    index, spent = 0, 0
    while index < len(numbers):
        jpeg = backdrop(numbers[index])
        if not isinstance(jpeg, bytes | bytearray) or not jpeg.startswith(_JPEG):
            raise InputError(f"backdrop({numbers[index]}) must return the bytes of a JPEG file")
        if len(jpeg) > MOST_BYTES:
            raise InputError(
                f"backdrop({numbers[index]}) returned {len(jpeg) / 1e6:.0f} MB, but a page holds "
                f"{MOST_BYTES / 1e6:.0f} MB of video; make the pictures smaller"
            )
        if spent + len(jpeg) > MOST_BYTES:
            break
        chosen[index], spent = bytes(jpeg), spent + len(jpeg)
        # The larger guess, because a video may open with plain frames that compress well.
        room = int((MOST_BYTES - spent) / max(len(jpeg), spent / len(chosen)))
        if not room:
            break
        index += max(1, math.floor((len(numbers) - 1 - index) / room + 0.5))
    return chosen
