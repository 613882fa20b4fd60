"""The tables of docs/surfaces.md and docs/video.md.

python bench/sheets.py DATA [recorded] [fleeting] [speed] [video]
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import nncd_core as nncd
import sheet_cases
from common import parser, table
from fit_sheets import recorded
from footage import Case

WITHOUT = nncd.RefineOptions(isometry=False)
BOXES = {"cat": (40, 125, 200, 290), "teddy": (85, 140, 200, 270)}


def millimetres(points, truth):
    """The mean over frames of the RMS distance, after one scale a frame about the camera."""
    points = np.where(np.isnan(truth), np.nan, points)
    scales = np.nansum(points * truth, axis=(1, 2)) / np.nansum(points**2, axis=(1, 2))
    squares = np.sum((points * scales[:, None, None] - truth) ** 2, axis=2)
    return float(np.sqrt(np.nanmean(squares, axis=1)).mean())


def solved(case, **options):
    return nncd.solve(case.tracks, **case.options, **options)


def timed(function):
    start = time.process_time()
    return function(), time.process_time() - start


def as_case(filmed):
    return Case("", "", filmed.tracks, filmed.points, {"intrinsics": filmed.intrinsics})


def recorded_sheets(data):
    def row(case):
        rng, bare = np.random.default_rng(0), solved(case.uncalibrated())
        tracks = sheet_cases.mismatched(case.tracks, 0.02, rng)
        tracks[rng.random(tracks.shape[:2]) < 0.2] = np.nan
        peer = np.load(data / "surfaces" / f"{case.name}.npz").get("peer_mdh")
        result, seconds = timed(lambda: solved(case))
        return [
            f"{case.name}, {len(tracks)} x {tracks.shape[1]}",
            millimetres(result.points, case.truth),
            None if peer is None else millimetres(peer, case.truth),
            millimetres(solved(case, refine=WITHOUT).points, case.truth),
            millimetres(solved(replace(case, tracks=tracks)).points, case.truth),
            case.error(result.points),
            case.error(bare.points),
            (bare.diagnostics.focal_length or np.inf) / case.options["intrinsics"][0, 0],
            seconds,
        ]

    header = ["sheet", "mm", "maximum depth, saved", "without isometry", "20% missing, 2% wrong"]
    header += ["e3d", "no intrinsics", "focal length / true", "CPU s"]
    table("recorded sheets", header, (row(case) for case in recorded(data) if case.options))


def fleeting(data):
    def row(life):
        errors = []
        for seed in range(10, 15):
            case, rng = as_case(sheet_cases.sheet(60, 1000, seed, 0.3)), np.random.default_rng(seed)
            if life:
                case = replace(case, tracks=sheet_cases.short_lived(case.tracks, life, rng))
            points = solved(case).points, solved(case, refine=WITHOUT).points, None
            errors.append([case.error(own) for own in points])
        return [life or "all", *np.median(errors, axis=0), np.max(errors, axis=0)[0]]

    header = ["frames a track lives", "median e3d", "without isometry", "flat", "worst e3d"]
    table("tracks that come and go", header, map(row, (0, 30, 12)))


def speed(data):
    def row(shape):
        case = as_case(sheet_cases.sheet(*shape, seed=10))
        result, seconds = timed(lambda: solved(case))
        return [*shape, seconds, timed(lambda: result.triangles)[1], case.error(result.points)]

    shapes = (100, 1000), (1000, 300), (100, 100_000)
    table("speed", ["frames", "points", "CPU s", "for the mesh", "e3d"], map(row, shapes))


def video(data):
    def row(name, path, made=None):
        box = made.box() if made else BOXES.get(name)
        tracks, tracking = timed(lambda: nncd.io.track_video(path, box=box))
        result, solving = timed(lambda: nncd.solve(tracks))
        errors = [None, None]
        if made:
            case = Case("", "", tracks.tracks.astype(float), made.truth(tracks.tracks))
            errors = [case.error(result.points), case.error()]
        life = np.median(np.isfinite(tracks.tracks[..., 0]).sum(axis=0))
        verdict = result.diagnostics.expected_error, result.reliable
        return [name, *tracks.tracks.shape[:2], life, *errors, *verdict, tracking, solving]

    def rows(folder):
        for name, make in (("paper", sheet_cases.paper_video), ("face", sheet_cases.face_video)):
            made = make(60, size=(640, 480))
            yield row(name, made.write(Path(folder, f"{name}.mp4")), made)
        yield from (row(path.stem, path) for path in sorted(data.glob("videos/*.mp4")))

    header = ["video", "frames", "tracks", "median life", "e3d", "flat", "expected", "reliable"]
    with tempfile.TemporaryDirectory() as folder:
        table("video", [*header, "tracking, CPU s", "solving"], rows(folder))


def main():
    tables = {"recorded": recorded_sheets, "fleeting": fleeting, "speed": speed, "video": video}
    own = parser(__doc__, data=True, backend=False)
    own.add_argument("tables", nargs="*", help=", ".join(tables))
    arguments = own.parse_args()
    nncd.solve(sheet_cases.sheet(8, 60).tracks)  # loads the kernels
    for name in arguments.tables or tables:
        tables[name](arguments.data)


if __name__ == "__main__":
    main()
