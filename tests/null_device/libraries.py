"""Counting calls to cuBLAS, cuSOLVER, CUB, Thrust and NVRTC. Only NVRTC does its work."""

import inspect
import re
from collections import Counter

import cupy
import cupyx.cusolver
from cupy.cuda import compiler, cub, thrust
from cupy_backends.cuda.libs import cublas, cusolver

tally = Counter()

_HOUSEKEEPING = re.compile(r"create|destroy|set|get[A-Z_]")
_WORKSPACE = 8  # bytes


def _counted(function, kind="calls"):
    def call(*arguments, **keywords):
        tally[kind] += 1
        return function(*arguments, **keywords)

    return call


def _idle(name):
    """What stands for a function of cuBLAS or cuSOLVER. Most give a handle or nothing."""
    if "bufferSize" in name:  # the 64-bit interface has one on the device and one on the host
        result = (_WORKSPACE, _WORKSPACE) if name.startswith("x") else _WORKSPACE
    else:
        result = 12000 if "Version" in name else 1

    def call(*arguments, **keywords):
        tally["calls"] += not ("bufferSize" in name or _HOUSEKEEPING.match(name))
        return result

    call.__name__ = name
    return call


def install():
    for library in (cublas, cusolver):
        for name, member in list(vars(library).items()):
            if name[0].islower() and callable(member) and not inspect.isclass(member):
                setattr(library, name, _idle(name))
    for name in ("device_reduce", "device_segmented_reduce", "device_scan"):
        setattr(cub, name, _counted(getattr(cub, name)))
    thrust.sort, thrust.argsort = _idle("sort"), _idle("argsort")
    cupyx.cusolver.syevj = _counted(lambda a, *_: cupy.empty(a.shape[:-1], a.dtype))
    compiler._NVRTCProgram.compile = _counted(compiler._NVRTCProgram.compile, "compiled")
