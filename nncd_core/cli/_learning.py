"""`nncd learn`."""

from argparse import Namespace
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nncd_kernels.threads import usable_cores

from .. import io
from .._errors import InputError
from .._learn import learning
from .._learn.model import Model
from .._many import scheduler
from .._tracks import Tracks
from ._outcome import UNRELIABLE, Outcome, complain
from ._reading import distinct_inputs, reading_options

_MANY_FILES, _MANY_BYTES = 500, 2**26  # less than both is read sooner than workers start


@dataclass(frozen=True)
class _File:
    """A clip that a worker reads for itself."""

    path: Path
    options: dict[str, Any]

    def __call__(self) -> Tracks:
        return io.read_tracks(self.path, **self.options)

    def __str__(self) -> str:
        return str(self.path)


def describe(model: Model) -> Outcome:
    verdict = "enough" if model.enough else "NOT enough"
    names = ("names", "enough", "reason", "expected_error", "evidence", "notes")
    return Outcome(
        {"points": len(model.mean_shape)} | {name: getattr(model, name) for name in names},
        [
            f"a model of {len(model.mean_shape)} points",
            f"the footage is {verdict} (expected error {model.expected_error:.2g}): {model.reason}",
            *model.notes,
        ],
    )


def learn(arguments: Namespace) -> Outcome:
    files, target = distinct_inputs(arguments.files), arguments.output
    if not files and not arguments.poses:
        raise InputError("give track files, or true 3D examples with --poses")
    inputs = [*files, *arguments.poses, *filter(None, [arguments.visibility])]
    io.check_target(target, arguments.force, inputs, (".npz",))
    options = reading_options(arguments)
    clips = [_File(file.absolute() if arguments.scheduler else file, options) for file in files]
    size = sum(file.stat().st_size for file in files if file.exists())
    many = len(clips) >= _MANY_FILES or size >= _MANY_BYTES
    workers = arguments.workers or (usable_cores() if many else None)
    with scheduler(arguments.scheduler) if arguments.scheduler else nullcontext() as executor:
        model = learning.learn(
            clips,
            map(io.read_points, arguments.poses),
            arguments.intrinsics,
            arguments.backend,
            arguments.seed,
            executor=executor,
            workers=workers,
            progress=arguments.progress,
        )
    model.save(target, arguments.force)
    record, lines, code = describe(model)
    if arguments.strict and not model.enough:
        complain(f"{target}: the footage is not enough (--strict)")
        code = UNRELIABLE
    return Outcome({"outputs": [str(target)]} | record, [*lines, f"wrote {target}"], code)
