"""What the exports, the viewer and `world` all say of a result."""

from collections.abc import Sequence

DEFAULT_FPS = 30.0  # where a rate is needed and the input had none
SHOWN_AS_HELD_BACK = 0.995  # any greater `depth_scale` would read as 100%


def point_names(names: Sequence[str] | None, count: int) -> list[str]:
    return list(names or (f"p{index}" for index in range(count)))
