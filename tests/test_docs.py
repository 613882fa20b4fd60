"""Every example in the docs runs, and every link leads somewhere."""

import glob
import re
import shlex
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import nncd_core as nncd
from bench import sheet_cases
from nncd_core._backend import gpu_problem
from nncd_core.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    blocks = re.findall(r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return [(kind, code) for kind, code in blocks if kind == "python" or code.startswith("nncd ")]


def write_the_readers_files():
    walk, cloth = nncd.datasets.figure(60), nncd.datasets.sheet(20, 1200)
    savemat("walk.mat", {"W": walk.tracks.mT.reshape(-1, 19), "S": walk.points.mT.reshape(-1, 19)})
    levels = [["net"], ["black", "white"], walk.names, ["x", "y"]]
    columns = pd.MultiIndex.from_product(
        levels, names=["scorer", "individuals", "bodyparts", "coords"]
    )
    pd.DataFrame(np.tile(walk.tracks.reshape(60, -1), 2) + 400, columns=columns).to_csv("mice.csv")
    np.savez("cloth.npz", tracks=cloth.tracks[None], visibility=np.ones((1, 20, 1200), bool))
    da.from_array(cloth.tracks, (-1, 500, 2)).to_zarr("tracks.zarr")
    Path("clips").mkdir()
    for name in "ab":
        np.save(f"clips/{name}.npy", walk.tracks)


@pytest.mark.filterwarnings("ignore::nncd_core.BackendFallbackWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_the_readers_files()
    if "clip.mp4" in str(examples(page)):
        sheet_cases.paper_video(12).write("clip.mp4")
    names = {}
    for kind, code in examples(page):
        if kind == "sh":
            for line in code.splitlines():
                words = [
                    w for word in shlex.split(line)[1:] for w in sorted(glob.glob(word)) or [word]
                ]
                assert main(words) == 0, line
        elif "import cupy" not in code or not gpu_problem():
            exec(code, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
