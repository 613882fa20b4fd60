"""Learning from clips: its errors, its speed and its scale, as docs/learning.md gives them.

    python bench/learning.py DATA [accuracy] [speed] [scale] [--vary NAME=VALUE ...]

`--vary` repeats the accuracy with one constant of nncd_core/_learn/tuning.py changed at a time.
"""

import ast
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

import numpy as np

import footage
import herds
import nncd_core as nncd
from common import parser, table
from nncd_core._learn import tuning

CLIPS, FRAMES = 45, 40  # at most, of each species; the last third are new to its model


def errors(own, new):
    """Mean e3d of the new clips: flat, each solved alone, with a model of the others, and live."""
    model = herds.learned(own)
    results = [nncd.solve(case.tracks, model=model, **case.options) for case in new]
    answers = (
        [None] * len(new),
        [nncd.solve(case.tracks, **case.options).points for case in new],
        [result.points for result in results],
        [herds.streamed(model, case).points for case in new],
    )
    means = [np.mean(list(map(footage.Case.error, new, points, strict=True))) for points in answers]
    return [*means, model.enough, f"{sum(result.reliable for result in results)} of {len(new)}"]


def accuracy(data, seed):
    rng, groups = np.random.default_rng(seed), {}
    for species in (*herds.RECORDED, *herds.GENERATED):
        worlds = herds.motions(data, species, FRAMES, CLIPS, rng)
        groups[species] = herds.film(species, worlds, herds.Setup(lasting=0.5), rng)
    for cases in herds.real(data):
        groups.setdefault(f"{cases[0].data_set}, real", cases)
    for name, cases in groups.items():
        split = 2 * len(cases) // 3
        yield [name, split, *errors(cases[:split], cases[split:])]


def varied(data, seed, changes):
    for change in ["", *changes]:
        name, _, value = change.partition("=")
        with patch.dict(vars(tuning), {name: ast.literal_eval(value)} if change else {}):
            rows = list(accuracy(data, seed))
        yield [change or "as it is", *(geometric_mean(r[i] / r[2] for r in rows) for i in (4, 5))]


def seconds(function):
    """Of this process's CPU time, after a first call."""
    function()
    start = time.process_time()
    function()
    return time.process_time() - start


def command_seconds(*words):
    """The CPU time of a whole command, with its workers."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "nncd_core", *map(str, words), "-q"], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2])


def speed(data, seed):
    rng = np.random.default_rng(seed)
    cases = herds.film("", herds.motions(data, "labrador", 60, 36, rng), herds.Setup(), rng)
    clips = [case.tracks for case in cases]
    model, frames = nncd.learn(clips), np.concatenate(clips)
    stream, gappy = model.live(), frames.copy()
    gappy[:, ::10] = np.nan
    yield f"learn, {len(clips)} clips of 60 x 30", seconds(lambda: nncd.learn(clips)), "s"
    yield "solve, one of them", 1e3 * seconds(lambda: nncd.solve(clips[0], model=model)), "ms"
    yield "solve, one frame", 1e3 * seconds(lambda: nncd.solve(frames[:1], model=model)), "ms"
    yield "live, a frame", 2 * seconds(lambda: [*map(stream.push, frames[:500])]), "ms"
    yield "live, with 3 unseen", 2 * seconds(lambda: [*map(stream.push, gappy[:500])]), "ms"
    yield "live, a frame of a batch", seconds(lambda: stream.push(frames[:1000])), "ms"
    with tempfile.TemporaryDirectory() as name:
        paths, saved = [Path(name, f"{i}.npy") for i in range(len(clips))], Path(name, "m.npz")
        for path, clip in zip(paths, clips, strict=True):
            np.save(path, clip)
        yield "nncd learn", command_seconds("learn", *paths, "-o", saved), "s"
        output = "-o", Path(name, "one.npz")
        yield (
            "nncd solve --model",
            command_seconds("solve", paths[0], "--model", saved, *output),
            "s",
        )
        yield "the model's file", saved.stat().st_size / 2**20, "MiB"


def scale(seed):
    """Clips of 1,000 x 20 come from a generator. The time to make them is not counted."""
    rng = np.random.default_rng(seed)
    worlds = [
        nncd.datasets.figure(1000, "fixed", i, extra=1).points * [1, -1, -1] for i in range(51)
    ]
    setup, making = herds.Setup(sizes=0.05), []
    new = herds.film("", [worlds.pop()[:100]] * 8, setup, rng)

    def clips(count):
        for index in range(count):
            start = time.process_time()
            (case,) = herds.film("", [worlds[index % len(worlds)]], setup, rng)
            making.append(time.process_time() - start)
            yield case.tracks

    for count in (10, 100, 1000):
        making.clear()
        start, model = time.process_time(), nncd.learn(clips(count))
        taken = time.process_time() - start - sum(making)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        error = np.mean([case.error(nncd.solve(case.tracks, model=model).points) for case in new])
        yield count, taken, round(peak), error


def main():
    own = parser(__doc__, data=True, backend=False)
    own.add_argument("parts", nargs="*", default=["scale", "speed", "accuracy"])
    own.add_argument("--vary", nargs="+", metavar="NAME=VALUE")
    own.add_argument("--seed", type=int, default=7)
    arguments = own.parse_args()
    data, seed = arguments.data, arguments.seed
    if arguments.vary:
        header = ["constant", "with the model / flat", "live / flat"]
        return table("geometric means", header, varied(data, seed, arguments.vary))
    columns = ["subject", "clips", "flat", "alone", "with the model", "live", "enough", "reliable"]
    parts = {
        "accuracy": (columns, accuracy(data, seed)),
        "speed": (["task", "CPU time", ""], speed(data, seed)),
        "scale": (["clips", "CPU seconds", "peak MiB", "e3d of new clips"], scale(seed)),
    }
    for name in arguments.parts:
        table(name, *parts[name])


if __name__ == "__main__":
    main()
