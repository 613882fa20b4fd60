"""Settings for each stage. The defaults need no tuning; the published constants are among them."""

import math
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, Self

from ._errors import InputError

Route = Literal["svd", "gram", "subspace"]

PUBLISHED_STEPS, PUBLISHED_LAYERS = 3500, 160


class _Checked:
    """Numbers are finite and not negative; those named below are further bounded."""

    _positive: tuple[str, ...] = ()
    _at_most_one: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for field in fields(self):  # type: ignore[arg-type]
            value, name = getattr(self, field.name), field.name
            if name == "route":
                valid = value in (None, "svd", "gram", "subspace")
                expected = "'svd', 'gram', 'subspace' or None"
            elif field.type is bool:
                valid, expected = isinstance(value, bool), "True or False"
            elif value is None and field.default is None:
                continue
            else:
                whole, positive = field.type is not float, name in self._positive
                most = 1 if name in self._at_most_one else math.inf
                valid = isinstance(value, Integral if whole else Real) and math.isfinite(value)
                valid = valid and 0 <= value <= most and (value > 0 or not positive)
                expected = f"a {'positive' if positive else 'non-negative'} "
                expected += "integer" if whole else "number" + " up to 1" * (most == 1)
            if not valid:
                raise InputError(f"{type(self).__name__}.{name} must be {expected}, not {value!r}")

    def completed(self, **defaults: Any) -> Self:
        """These options, with a method's own choices for those that were left as None."""
        unset = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return replace(self, **unset)  # type: ignore[type-var]


@dataclass(frozen=True)
class CameraOptions(_Checked):
    """The factor-side camera stage: Eq. 5 to 10 of "No Cones, No Duals"."""

    steps: int | None = None  # None: the paper's 3500, but 800 in the default method's start
    learning_rate: float = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    orthonormality_weight: float = 1.0
    scale_weight: float = 1e-4  # λ_s
    trace_weight: float = 1e-6  # λ_t
    scale_target: float = 1.0  # τ_s

    _positive = ("learning_rate", "epsilon", "scale_target")

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.beta1, self.beta2) >= 1:
            raise InputError("CameraOptions.beta1 and beta2 must be below 1")


@dataclass(frozen=True)
class ShapeOptions(_Checked):
    """The spectral-proximal shape stage: Algorithm 1 of "No Cones, No Duals"."""

    layers: int | None = None  # N_k. None: the paper's 160, but 72 longer ones in a start
    step: float = 1.0  # α
    shrinkage: float = 0.99  # μ
    rho: float = 2e-3  # ρ_0
    rho_growth: float = 1.05  # η
    rho_max: float = 1e3
    preserved: int = 1  # N_pres
    cap: float = 0.99  # 0 turns it off
    restart: bool = True
    weight_scale: float = 5e-3  # w_i = weight_scale √s_1 / (s_i + weight_offset)
    weight_offset: float = 1e-6
    data_norm: float = 80.0  # the Frobenius norm of W at which the other constants apply
    route: Route | None = None  # None: "subspace", but "svd" for method="paper" on a GPU

    _positive = ("step", "rho", "rho_growth", "rho_max", "weight_offset", "data_norm")
    _at_most_one = ("step", "cap")


@dataclass(frozen=True)
class AdmmOptions(_Checked):
    """ADMM with the unified penalty."""

    rho: float = 1.1
    iterations: int = 40  # at most, at each level of the continuation
    final_iterations: int = 200
    tolerance: float = 1e-5  # on the change in an iteration, as a share of the data's norm
    continuation: bool = True
    least_level: float = 1e-4  # the smallest √b_1, as a share of the largest singular value
    momentum: bool = True
    route: Route | None = None  # None: "subspace"

    _positive = ("rho", "iterations", "final_iterations", "least_level")
    _at_most_one = ("least_level",)


@dataclass(frozen=True)
class RefineOptions(_Checked):
    """The default method's refinement. Each prior that is on is weighted from the data."""

    rounds: int | None = None  # None chooses from 10 to 30
    temporal: bool = True
    rigid_pairs: bool = True
    hold_back: bool = True  # shrink doubtful depths towards flat
    isometry: bool = True  # try whether the subject is a sheet that keeps its lengths

    _positive = ("rounds",)
