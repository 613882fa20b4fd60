"""Numba loops for work that branches, which runs on the host under every backend.

They take contiguous NumPy arrays of float64, int64 or booleans.
"""

from .bundle import bundle_system, intersect_rays
from .graphs import choose_farthest, kruskal, match_greedily, merge_groups, prim, side_costs
from .pairs import distance_moments, recurring_peaks
from .paths import least_columns, pick_quantiles
from .rounds import plain_rounds

__all__ = [
    "bundle_system",
    "choose_farthest",
    "distance_moments",
    "intersect_rays",
    "kruskal",
    "least_columns",
    "match_greedily",
    "merge_groups",
    "pick_quantiles",
    "plain_rounds",
    "prim",
    "recurring_peaks",
    "side_costs",
]
