"""Mending trackers' mistakes, and leaving out what is not the subject. It runs on the host."""

from dataclasses import replace

import numpy as np

from .._prepare.source import MOST_KEYPOINTS, SAMPLE, SMALL_SAMPLE, Source, drawn
from .._scene import Edges
from .blocks import mend_dense
from .keypoints import mend_keypoints
from .rules import Mending


def mend(
    source: Source, fully: bool, edges: Edges = (), one_object: bool = False
) -> tuple[Source, Mending]:
    """The source without its mistakes, and what they were.

    Unless `fully`, only sentinels and absent frames are mended. `one_object` says that keypoints
    are known to be all the subject's, as a model's are.
    """
    points, joined = source.shape[1], [end for edge in edges for end in edge]
    # The solver's own sample is the same, and is not fetched again.
    sample = drawn(points, SAMPLE, joined) if fully else drawn(points, SMALL_SAMPLE)
    block = source.for_sample(len(sample)).take(sample)
    with np.errstate(all="ignore"):
        if points <= MOST_KEYPOINTS:
            mender, mending = mend_keypoints(block, fully, edges, one_object)
        else:
            mender, mending = mend_dense(source, block, sample, fully, joined)
    return replace(source, mender=mender, taken=(sample, block)), mending
