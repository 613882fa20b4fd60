"""`nncd solve`."""

import os
from argparse import Namespace
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .. import _solve, io
from .._errors import InputError
from .._learn.model import Model
from .._many import run_each, scheduler
from .._progress import reporter
from ..io._drafts import clear_drafts, draft_folder
from ._outcome import SOME_FAILED, UNRELIABLE, Outcome, failure, strictly
from ._reading import distinct_inputs, reading_options
from ._receipts import Receipt, comparable, digest, is_empty, matching_receipt
from ._writing import (
    VERDICT_LINE,
    check_placing,
    is_placed,
    placing_options,
    require_extras,
    write_outputs,
)

_LEAST_CLIPS = 3  # that are worth learning from


@dataclass(frozen=True)
class _Job:
    source: Path
    targets: dict[Path, bool]  # each with whether it may be replaced
    reading: dict[str, Any]
    solving: dict[str, Any]
    placing: dict[str, Any]
    # A folder that lasts as long as the command. Dask cannot stop a task, so it looks there.
    lease: Path | None = None

    def _options(self, target: Path) -> dict[str, Any]:
        """Those that bear on this output."""
        return comparable(self.reading | self.solving | (self.placing if is_placed(target) else {}))

    def run(self, progress: bool = False) -> Outcome:
        source_digest = digest(self.source)
        options = {target: self._options(target) for target in self.targets}
        tracks = io.read_tracks(self.source, progress=progress, **self.reading)
        check_placing(tracks, self.placing)
        solving = dict(self.solving)
        solving["model"] = (path := solving.get("model")) and Model.load(path)
        if solving.pop("no_depth_hint", False):
            tracks = replace(tracks, depth_hint=None)
        result = _solve.solve(tracks, progress=progress, **solving)

        def drafted(target: Path, draft: Path) -> None:
            if self.lease and not self.lease.exists():
                raise InputError(
                    "the command has been stopped, or its outputs' folder is not shared"
                )
            made_from = os.path.abspath(self.source), source_digest, options[target]
            Receipt(*made_from, digest(draft), bool(result.reliable)).keep(target)

        subject = self.reading.get("individual")
        title = self.source.name if subject is None else f"{self.source.name}, subject {subject}"
        record, lines, _ = write_outputs(result, tracks, self.targets, self.placing, title, drafted)
        record = (
            {"input": str(self.source)} | record | {"notes": tracks.notes, "names": result.names}
        )
        return Outcome(record, [*lines[:-1], *tracks.notes, lines[-1]])

    def unfinished(self) -> _Job | Outcome:
        """The job without the outputs that it has made before; or its outcome, if that is all."""
        there = [target for target in self.targets if target.exists()]
        source_digest = digest(self.source) if there else None
        targets, receipts = dict(self.targets), []
        for target in there:
            if is_empty(target):
                targets[target] = True
                continue
            try:
                options = self._options(target)
                receipts.append(matching_receipt(target, self.source, source_digest, options))
                del targets[target]
            except InputError:
                if not targets[target]:
                    raise
        if targets:
            return replace(self, targets=targets)
        names, reliable = list(map(str, there)), all(receipt.reliable for receipt in receipts)
        record = {
            "input": str(self.source),
            "outputs": names,
            "skipped": True,
            "reliable": reliable,
        }
        return Outcome(record, [f"skipped, as there is already {', '.join(names)}"])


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
    arguments.files = distinct_inputs(arguments.files)
    if len(arguments.files) == 1 and not arguments.files[0].exists():
        raise InputError(f"{arguments.files[0]}: no such file or folder")
    place = Path.absolute if arguments.scheduler else Path
    reading = reading_options(arguments)
    reading |= {"box": arguments.box, "mask": arguments.mask and place(arguments.mask)}
    solving = {
        name: getattr(arguments, name)
        for name in ("method", "rank", "intrinsics", "backend", "seed")
    }
    solving["no_depth_hint"] = arguments.no_depth_hint or None
    solving["model"] = arguments.model and place(arguments.model)
    if arguments.model:
        Model.load(arguments.model)  # so that a bad one is refused once, and not for every file
    if arguments.mirror and arguments.intrinsics is not None:
        raise InputError("--mirror cannot go with --intrinsics: perspective has no mirror image")
    others = filter(None, [arguments.visibility, arguments.mask, arguments.model])
    inputs, jobs = [*arguments.files, *others], []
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
        require_extras(targets)
        forces = dict.fromkeys(map(place, targets), arguments.force)
        placing = placing_options(arguments, targets)
        jobs.append(_Job(place(source), forces, reading, solving, placing))
    return jobs


def _failed(error: BaseException, job: _Job) -> Outcome:
    outcome = failure(error, str(job.source))
    outcome.record["input"] = str(job.source)
    return outcome


def _run_all(jobs: list[_Job], arguments: Namespace) -> list[Outcome]:
    outcomes: dict[int, Outcome] = {}
    due: dict[int, _Job] = {}
    for index, job in enumerate(jobs):
        try:
            left = job.unfinished() if arguments.skip_existing else job
        except (InputError, OSError) as error:
            left = _failed(error, job)
        if isinstance(left, _Job):
            due[index] = left
        else:
            outcomes[index] = left
    with ExitStack() as stack:
        executor, indices = None, list(due)
        if arguments.scheduler and due:
            executor = stack.enter_context(scheduler(arguments.scheduler))
            lease = stack.enter_context(draft_folder(next(iter(jobs[0].targets)).parent))
            due = {index: replace(job, lease=lease) for index, job in due.items()}
        report = stack.enter_context(reporter(arguments.progress))
        finished = run_each(_Job.run, due.values(), executor, arguments.workers)
        for count, (position, outcome) in enumerate(stack.enter_context(closing(finished)), 1):
            index = indices[position]
            failed = isinstance(outcome, BaseException)
            outcomes[index] = _failed(outcome, jobs[index]) if failed else outcome
            report("files", count / len(due))
    return [outcomes[index] for index in range(len(jobs))]


def _solve_one(job: _Job, arguments: Namespace) -> Outcome:
    left = job.unfinished() if arguments.skip_existing else job
    outcome = left.run(arguments.progress) if isinstance(left, _Job) else left
    return strictly(outcome, str(job.source)) if arguments.strict else outcome


def _advice_to_learn(records: list[dict[str, Any]]) -> list[str]:
    """For a batch in which several clips of one skeleton showed no depth on their own."""
    kinds = Counter(
        (r["points"], r["names"]) for r in records if "names" in r and not r["reliable"]
    )
    count = max(kinds.values(), default=0)
    return [
        f"{count} clips with the same points are not reliable alone. Together they may be: run "
        "`nncd learn FILES -o model.npz`, then solve them with --model model.npz"
    ] * (count >= _LEAST_CLIPS)


def _solve_many(jobs: list[_Job], arguments: Namespace) -> Outcome:
    outcomes = _run_all(jobs, arguments)
    failed = sum(bool(outcome.code) for outcome in outcomes)
    skipped = sum("skipped" in outcome.record for outcome in outcomes)
    code, lines = SOME_FAILED if failed else 0, []
    for job, own in zip(jobs, outcomes, strict=True):
        if not own.code:  # a failure has been reported already
            gist = own.lines[0 if "skipped" in own.record else VERDICT_LINE]
            said = gist, *own.record.get("notes", ())
            lines += [f"{job.source}: {line}" for line in said]
        if arguments.strict and strictly(own, str(job.source)).code == UNRELIABLE:
            code = code or UNRELIABLE
    lines += [] if arguments.model else _advice_to_learn([outcome.record for outcome in outcomes])
    lines.append(f"{len(jobs) - skipped - failed} solved, {skipped} skipped, {failed} failed")
    return Outcome([outcome.record for outcome in outcomes], lines, code)


def solve(arguments: Namespace) -> Outcome:
    jobs = _jobs(arguments)
    with ExitStack() as stack:
        for folder in {target.parent for job in jobs for target in job.targets}:
            clear_drafts(folder)
            stack.callback(clear_drafts, folder)  # those of workers that were stopped
        if len(jobs) == 1 and not arguments.scheduler:
            return _solve_one(jobs[0], arguments)
        return _solve_many(jobs, arguments)
