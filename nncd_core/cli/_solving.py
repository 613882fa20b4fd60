"""`nncd solve`."""

import os
from argparse import Namespace
from collections import Counter
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .. import _solve, io
from .._errors import InputError, require
from .._many import run_each, scheduler
from .._progress import reporter
from .._result import Reconstruction
from ._outcome import SOME_FAILED, Outcome, failure

_EXTRAS = {".html": ("plotly", "view"), ".c3d": ("ezc3d", "io")}


def summary(result: Reconstruction) -> Outcome:
    diagnostics, (frames, points, _) = result.diagnostics, result.points.shape
    filled, outliers = int((~result.observed).sum()), int(result.outliers.sum())
    record = {
        "frames": frames,
        "points": points,
        "reliable": result.reliable,
        "backend": result.backend,
    }
    record |= {"filled_in": filled, "outliers": outliers, **asdict(diagnostics)}
    times = ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in diagnostics.seconds.items())
    lines = [
        f"{frames} frames, {points} points; {filled} filled in, {outliers} outliers; "
        f"reprojection error {diagnostics.reprojection_error:.3g}",
        f"depth is {'' if result.reliable else 'NOT '}reliable: {diagnostics.reason}",
        f"backend {result.backend}: {times}",
    ]
    if diagnostics.unsolved_frames or diagnostics.unsolved_points:
        lost = len(diagnostics.unsolved_frames), len(diagnostics.unsolved_points)
        lines.append("too little data for {} frames and {} points, which are NaN".format(*lost))
    return Outcome(record, lines)


@dataclass(frozen=True)
class _Job:
    source: Path
    targets: list[Path]
    finished: list[Path]  # outputs that are there already
    force: bool
    reading: dict[str, Any]
    solving: dict[str, Any]

    def run(self, progress: bool = False) -> Outcome:
        tracks = io.read_tracks(self.source, **self.reading)
        result = _solve.solve(tracks, progress=progress, **self.solving)
        # The whole result goes first, so that a format's own limit cannot lose it.
        for target in sorted(self.targets, key=lambda path: path.suffix.casefold() != ".npz"):
            io.save(result, target, tracks=tracks, force=self.force)
        record, lines, _ = summary(result)
        written = [str(target) for target in self.targets]
        return Outcome(
            {"input": str(self.source), "outputs": written} | record,
            [*lines, f"wrote {', '.join(written)}"],
        )


def _targets(arguments: Namespace) -> list[list[Path]]:
    """Each file's outputs. In a folder they keep the inputs' own subfolders."""
    files = [Path(os.path.abspath(file)) for file in arguments.files]
    outputs = arguments.output
    view = arguments.view
    named = [
        path
        for path in outputs
        if path.suffix and (not path.is_dir() or path.suffix.casefold() in io.SUFFIXES)
    ]
    if len(files) == 1 and not arguments.format and named == outputs:
        outputs = outputs or [Path(f"{files[0].stem}.nncd.npz")]
        if view not in (None, True) and view.suffix.casefold() != ".html":
            raise InputError(f"--view {view}: the name must end in .html")
        views = [] if view is None else [outputs[0].with_suffix(".html") if view is True else view]
        return [list(dict.fromkeys(outputs + views))]
    if (
        len(outputs) > 1
        or view not in (None, True)
        or any(path.suffix.casefold() in io.SUFFIXES for path in outputs)
    ):
        raise InputError(
            "for many files, give -o one folder, choose with --format, and use --view with no name"
        )
    folder = outputs[0] if outputs else Path()
    root = os.path.commonpath([file.parent for file in files])
    suffixes = [*dict.fromkeys(arguments.format or ["npz"]), *["html"] * bool(view)]
    stems = Counter(str(file.with_suffix("")).casefold() for file in files)
    bases = [
        file if stems[str(file.with_suffix("")).casefold()] > 1 else file.with_suffix("")
        for file in files
    ]
    targets = [
        [folder / f"{base.relative_to(root)}.nncd.{suffix}" for suffix in suffixes]
        for base in bases
    ]
    for own in targets:
        own[0].parent.mkdir(parents=True, exist_ok=True)
    return targets


def _jobs(arguments: Namespace) -> list[_Job]:
    """The work, with every output checked before any of it starts."""
    files = {os.path.abspath(file): file for file in arguments.files}
    # A pattern that is run again also matches the first run's outputs.
    made = {f"{base}.nncd" for path in files for base in (path, os.path.splitext(path)[0])}
    arguments.files = [
        file for path, file in files.items() if os.path.splitext(path)[0] not in made
    ]
    if len(files) == 1 and not arguments.files[0].exists():
        raise InputError(f"{arguments.files[0]}: no such file or folder")
    place = Path.absolute if arguments.scheduler else Path
    reading = {
        name: getattr(arguments, name)
        for name in ("individual", "image_size", "variable", "layout", "fps")
    }
    reading["visibility"] = arguments.visibility and place(arguments.visibility)
    solving = {
        name: getattr(arguments, name)
        for name in ("method", "rank", "intrinsics", "backend", "seed")
    }
    inputs, jobs = [*arguments.files, *filter(None, [arguments.visibility])], []
    by_identity = {
        (stat.st_dev, stat.st_ino): path
        for path in inputs
        if path.exists()
        for stat in [path.stat()]
    }
    for source, targets in zip(arguments.files, _targets(arguments), strict=True):
        for target in targets:
            stat = target.stat() if target.exists() else None
            suspects = [by_identity.get((stat.st_dev, stat.st_ino), source)] if stat else []
            io.check_target(target, arguments.force or arguments.skip_existing, suspects)
            if extra := _EXTRAS.get(target.suffix.casefold()):
                require(*extra)
        wanted = [
            place(target) for target in targets if not (arguments.skip_existing and target.exists())
        ]
        jobs.append(
            _Job(
                place(source),
                wanted,
                [t for t in targets if place(t) not in wanted],
                arguments.force,
                reading,
                solving,
            )
        )
    return jobs


def _skipped(job: _Job) -> Outcome:
    there = [str(path) for path in job.finished]
    record = {"input": str(job.source), "outputs": there, "skipped": True}
    return Outcome(record, [f"skipped, as there is already {', '.join(there)}"])


def solve(arguments: Namespace) -> Outcome:
    jobs = _jobs(arguments)
    if len(jobs) == 1 and not arguments.scheduler:
        return jobs[0].run(arguments.progress) if jobs[0].targets else _skipped(jobs[0])
    outcomes = [_skipped(job) for job in jobs]
    due = [index for index, job in enumerate(jobs) if job.targets]
    cluster = scheduler(arguments.scheduler) if arguments.scheduler else nullcontext()
    with cluster as executor, reporter(arguments.progress) as report:
        finished = run_each(_Job.run, [jobs[index] for index in due], executor, arguments.workers)
        for count, (position, outcome) in enumerate(finished, 1):
            source = str(jobs[due[position]].source)
            if isinstance(outcome, BaseException):
                outcome = failure(outcome, source)
                outcome.record["input"] = source
            outcomes[due[position]] = outcome
            report("files", count / len(due))
    failed = sum(bool(outcome.code) for outcome in outcomes)
    lines = [
        f"{job.source}: {own.lines[len(own.lines) > 1]}"
        for job, own in zip(jobs, outcomes, strict=True)
        if own.lines
    ]
    lines.append(f"{len(due) - failed} solved, {len(jobs) - len(due)} skipped, {failed} failed")
    return Outcome([outcome.record for outcome in outcomes], lines, SOME_FAILED if failed else 0)
