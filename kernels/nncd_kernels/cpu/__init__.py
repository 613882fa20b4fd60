"""The Numba form of each kernel, on NumPy arrays."""

from .adam import descend_triplets
from .alignment import align_shapes, body_shapes
from .frames import frame_solutions, solve_frames
from .gradient import accelerate, gradient_step
from .inverse import invert_positive
from .mixtures import place_mixtures, project_tracks
from .moments import blend_axes, free_directions, mirror_moments, project_out
from .moves import move_points, multiply_banded
from .packed import solve_packed
from .polar import project_rows
from .pooling import pool
from .sheets import sheet_energies, sheet_model
from .signs import chain_margins, path_bends
from .springs import add_springs, measure_pairs, pair_springs
from .subspace import diagonalise, orthonormal_rows
from .tracks import fill_gaps, place_points, read_tracks, signs_of_loss

__all__ = [
    "accelerate",
    "add_springs",
    "align_shapes",
    "blend_axes",
    "body_shapes",
    "chain_margins",
    "descend_triplets",
    "diagonalise",
    "fill_gaps",
    "frame_solutions",
    "free_directions",
    "gradient_step",
    "invert_positive",
    "measure_pairs",
    "mirror_moments",
    "move_points",
    "multiply_banded",
    "orthonormal_rows",
    "pair_springs",
    "path_bends",
    "place_mixtures",
    "place_points",
    "pool",
    "project_out",
    "project_rows",
    "project_tracks",
    "read_tracks",
    "sheet_energies",
    "sheet_model",
    "signs_of_loss",
    "solve_frames",
    "solve_packed",
]
