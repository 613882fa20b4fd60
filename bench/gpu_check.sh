#!/usr/bin/env bash
# On a machine with a GPU: the GPU tests, compute-sanitizer on every kernel, and the benchmarks.
# Needs pip install '.[dev,cuda12]' (or cuda13), and compute-sanitizer from the CUDA toolkit.
set -euo pipefail
cd "$(dirname "$0")/.."

python -c 'from nncd_core._backend import gpu_problem; raise SystemExit(gpu_problem())'
python -m pytest -m gpu tests
for tool in memcheck racecheck synccheck; do
    compute-sanitizer --tool "$tool" --error-exitcode 1 python -m pytest -m gpu tests/test_kernels.py
done
python -m pytest -m gpu bench --benchmark-max-time=0.3 --benchmark-min-rounds=2
python bench/devices.py
python bench/matrix.py solve complete --backend cupy
