"""Full disks, kills, resumed batches and memory limits."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import nncd_core as nncd
from nncd_core import _memory, io
from nncd_core.io import _files
from samples import WALK

resource = pytest.importorskip("resource", reason="uses POSIX limits and signals")
pytestmark = pytest.mark.usefixtures("run")


@contextmanager
def limit(kind, size):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", [*(f"r{suffix}" for suffix in io.SUFFIXES), "m.npy", "m.csv"])
def test_no_writer_takes_a_short_file_for_a_whole_one(solved, name):
    def save():
        if name.startswith("m"):
            io.save_matrix(np.ones((20, 20)), name, force=True)
        else:
            io.save(solved[1], name, tracks=solved[0], force=True)

    save()
    before, entries = contents("."), os.listdir()
    size = max(len(content) for path, content in before.items() if path.parts[0] == name)
    for room in (0, 100, size // 2, size - 1):
        with pytest.raises(OSError, match=f"{name} was not written"):  # noqa: SIM117
            with limit(resource.RLIMIT_FSIZE, room):
                save()
        assert (contents("."), os.listdir()) == (before, entries)


def test_a_short_c3d_is_caught_even_if_room_comes_back(solved, monkeypatch):
    monkeypatch.setattr(_files, "_check_room", lambda draft: None)
    with pytest.raises(OSError, match="came out short"), limit(resource.RLIMIT_FSIZE, 9000):
        io.save(solved[1], "r.c3d")


def skips(run, *arguments):
    code, out, _ = run("solve", *arguments, "--skip-existing", "--json")
    assert code == 0
    return "skipped" in json.loads(out)


@pytest.mark.parametrize("suffix", ["npz", "csv", "ply"])
def test_only_the_same_work_is_skipped(run, suffix):
    Path("day2").mkdir()
    np.save("day2/walk.npy", 2 * WALK.tracks)
    options = "-o", "out", "--format", suffix, "--method", "paper"
    assert run("solve", "walk.npy", *options)[0] == 0
    assert skips(run, "walk.npy", *options)
    first = contents("out")
    for other, cause in ((["day2/walk.npy"], "made from"), (["walk.npy", "--fps", 9], "--fps")):
        code, _, err = run("solve", *other, *options, "--skip-existing")
        assert (code, cause in err, contents("out")) == (2, True, first)
    assert not skips(run, "day2/walk.npy", *options, "--force")
    assert skips(run, "day2/walk.npy", *options, "--force")


def test_skipping_goes_by_content(run):
    np.save("seen.npy", seen := np.ones((60, 19)))
    options = "--method", "paper", "--visibility", "seen.npy", "-o", "out"
    output = Path("out/walk.nncd.npz")

    def refusal():
        return run("solve", "walk.npy", *options, "--skip-existing")[2]

    output.parent.mkdir()
    output.write_text("mine")
    assert "no record" in refusal()
    output.write_text("")
    assert not skips(run, "walk.npy", *options)
    shutil.copytree("out", "moved", copy_function=shutil.copyfile)
    assert skips(run, Path("walk.npy").absolute(), *options[:-1], "moved")
    # A further format is added, and the finished one is left.
    whole = output.read_bytes()
    assert not skips(run, "walk.npy", *options, "--format", "npz", "--format", "trc", "--height", 2)
    assert output.read_bytes() == whole
    seen[0, 0] = 0
    np.save("seen.npy", seen)
    assert "--visibility" in refusal()
    np.save("walk.npy", WALK.tracks + 1)
    assert "an earlier version" in refusal()
    output.write_bytes(whole[:-1])
    assert "has changed" in refusal()


@contextmanager
def once_read(pipe, process, seconds=120):
    """Hold a named pipe open, from when the process reads it. `open` would wait for ever."""
    deadline, end = time.monotonic() + seconds, None
    try:
        while end is None:
            assert process.poll() is None, f"the command ended before it read {pipe}"
            assert time.monotonic() < deadline, f"the command never read {pipe}"
            try:
                end = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno != errno.ENXIO:  # which means that nobody reads it yet
                    raise
                time.sleep(0.02)
        yield
    finally:
        process.kill()
        if end is not None:
            os.close(end)


def test_interrupt_is_clean(tmp_path):
    before = set(tmp_path.iterdir())
    os.mkfifo(pipe := tmp_path / "tracks.csv")
    command = [sys.executable, "-m", "nncd_core", "solve", pipe, "-o", tmp_path / "r.npz"]
    process = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with process, once_read(pipe, process):
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1] == "nncd: interrupted\n"
    assert process.returncode == 130
    assert set(tmp_path.iterdir()) == {*before, pipe}


def running(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            alive += [process] * (process.status() != psutil.STATUS_ZOMBIE)
    return alive


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_workers_end_with_the_command(number, code):
    for name in ("a.csv", "b.csv"):
        os.mkfifo(name)
    command = [sys.executable, "-m", "nncd_core", "solve", "a.csv", "b.csv", "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:  # noqa: SIM117
        with once_read("a.csv", process), once_read("b.csv", process):
            workers = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(number)
            assert process.wait(60) == code
            deadline = time.monotonic() + 30
            while running(workers) and time.monotonic() < deadline:
                time.sleep(0.02)
            assert len(workers) >= 2
            assert not running(workers)


HALF_A_WRITE = """
import pathlib, sys
from nncd_core.io._files import atomic
with atomic(pathlib.Path("r.csv"), False) as draft:
    draft.write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("by_command", [False, True])
def test_a_draft_is_cleared_once_its_writer_is_dead(run, solved, by_command):
    def drafts_after_a_run():
        if by_command:
            assert run("solve", "walk.npy", "--method", "paper", "--skip-existing")[0] == 0
        else:
            io.save(solved[1], "other.npz", force=True)
        return list(Path().glob(".nncd-*/*.csv")), len(list(Path().glob(".nncd-*")))

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HALF_A_WRITE], **pipes) as writer:
        writer.stdout.readline()
        assert [path.read_text() for path in drafts_after_a_run()[0]] == ["half"]
        writer.kill()
    assert drafts_after_a_run() == ([], 0)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("kind", "account"), [("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData")])
def test_a_job_beyond_ulimit_is_refused_at_once(kind, account):
    tracks = np.broadcast_to(WALK.tracks[:, :1], (60, 1_000_000, 2))  # its result takes 2 GB
    with limit(getattr(resource, kind), _memory._in_use()[account] + 10**9):
        assert "ulimit" in _memory.allowance().cause
        with pytest.raises(nncd.TooLargeError, match=r"needs about 2\.\d GB.* 1\.0 GB"):
            nncd.solve(tracks)


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/", {"memory.max": 3000}),
        ("0::/job/step", {"job/memory.max": 3000, "job/step/memory.max": "max"}),
        ("3:cpu:/x\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 3000}),
    ],
)
def test_container_limits_count(monkeypatch, tmp_path, groups, limits):
    for name, text in (limits | {"cgroup": groups, "status": "Name:\ta b\nRssAnon:\t1 kB"}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    monkeypatch.setattr(_memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(_memory, "_CGROUPS", tmp_path)
    assert _memory.allowance() == (3000 - 1024, "the limit of this container or job")
    with pytest.raises(nncd.TooLargeError):
        nncd.solve(WALK.tracks)


def test_a_failed_allocation_names_the_file_and_the_limit():
    with (
        pytest.raises(nncd.TooLargeError, match=r"walk\.npy.*not enough memory.*allows"),
        _files.reading(Path("walk.npy")),
    ):
        np.empty(2**58, np.uint8)
