"""The Numba form of each kernel, on NumPy arrays."""

from .adam import descend_triplets
from .alignment import align_shapes, body_shapes
from .chains import chain_margins, path_bends
from .frames import frame_solutions, solve_frames
from .gradient import accelerate, gradient_step
from .inverse import invert_positive
from .layout import swap_axes
from .moments import free_directions, mirror_moments, project_out
from .moves import move_points, multiply_banded
from .polar import project_rows
from .pooling import pool
from .springs import add_springs, measure_pairs, pair_springs

__all__ = [
    "accelerate",
    "add_springs",
    "align_shapes",
    "body_shapes",
    "chain_margins",
    "descend_triplets",
    "frame_solutions",
    "free_directions",
    "gradient_step",
    "invert_positive",
    "measure_pairs",
    "mirror_moments",
    "move_points",
    "multiply_banded",
    "pair_springs",
    "path_bends",
    "pool",
    "project_out",
    "project_rows",
    "solve_frames",
    "swap_axes",
]
