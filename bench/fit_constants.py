"""Try other values of the default method's constants, and check them on subjects left out.

    python bench/fit_constants.py DATA focal.BLUR=0,1,3 schedule.USUAL.momentum=0.5,0.8
    python bench/fit_constants.py DATA --dense schedule.QUICK.first.floor=1e-4,1e-3

Names are those of modules in nncd_core/_refine or _learn. Each figure is the geometric mean, over
filmed cases, of the error as a share of that with the library's value. Choose by the first column.
"""

from functools import partial
from importlib import import_module
from importlib.util import find_spec
from unittest.mock import patch

import numpy as np

import footage
import nncd_core as nncd
from common import parser, table

PACKAGES = ("nncd_core._refine", "nncd_core._learn")
LEFT_OUT = {"labrador", "mouse", "samba", "swimmer", "puppet"}
PATHS = ("fixed", "slow", "round", "round", "orbit", "handheld", "photographs")
OFFSET = 0.005  # keeps errors that are already tiny from ruling the mean


def errors(cases):
    plain = nncd.RefineOptions(hold_back=False, isometry=False)
    results = (nncd.solve(case.tracks, refine=plain, **case.options) for case in cases)
    return np.array([case.error(own.points) for case, own in zip(cases, results, strict=True)])


def changed(old, fields, value):
    """A constant, or a nest of named tuples, with a new value in one place."""
    if not fields:
        return type(old)(value)
    return old._replace(**{fields[0]: changed(getattr(old, fields[0]), fields[1:], value)})


def parsed(trials):
    """Each name, with each of its values."""
    pairs = (trial.split("=") for trial in trials)
    return [(path, value) for path, values in pairs for value in values.split(",")]


def trying(path, value):
    """A context in which a constant has another value."""
    name, constant, *fields = path.split(".")
    module = import_module(next(filter(find_spec, (f"{own}.{name}" for own in PACKAGES))))
    return patch.object(module, constant, changed(getattr(module, constant), fields, value))


def main():
    own = parser(__doc__, data=True, backend=False)
    own.add_argument("trials", nargs="+", metavar="MODULE.NAME=VALUES")
    own.add_argument("--cases", type=int, default=300)
    own.add_argument("--seed", type=int, default=2)
    own.add_argument("--dense", action="store_true", help="some thousand points, seldom a lens")
    arguments = own.parse_args()
    rng = np.random.default_rng(arguments.seed)
    film = footage.film_dense if arguments.dense else partial(footage.film, paths=PATHS)
    cases = [film(arguments.data, rng) for _ in range(arguments.cases)]
    left_out, base, rows = np.array([c.data_set in LEFT_OUT for c in cases]), errors(cases), []
    for trial in parsed(arguments.trials):
        with trying(*trial):
            logs = np.log((errors(cases) + OFFSET) / (base + OFFSET))
        means = (np.exp(logs[chosen].mean()) for chosen in (~left_out, left_out))
        rows.append([*trial, *(f"{mean:.3f}" for mean in means)])
    table("constants", ["constant", "value", "fitted subjects", "subjects left out"], rows)


if __name__ == "__main__":
    main()
