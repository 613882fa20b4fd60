"""Putting driver.c in the place of CUDA's driver and runtime."""

import ctypes
import subprocess
import sysconfig
import tempfile
from functools import cache
from pathlib import Path

from cupy_backends.cuda.api import driver, runtime

# Each function of driver.c, and those of CuPy's that it stands for.
RUNTIME = {
    "do_nothing": "setDevice _ensure_context eventDestroy eventRecord eventSynchronize "
    "streamSynchronize deviceSynchronize",
    "finished": "eventQuery streamQuery",
    "zero": "getDevice streamIsCapturing pointerGetMemoryType",
    "one": "getDeviceCount eventCreate eventCreateWithFlags",
    "version": "driverGetVersion runtimeGetVersion",
    "attribute": "deviceGetAttribute",
    "properties": "getDeviceProperties",
    "memory": "memGetInfo",
    "allocate": "malloc hostAlloc",
    "release": "free freeHost",
    "copy": "memcpy memcpyAsync",
    "fill": "memset memsetAsync",
}
DRIVER = {
    "do_nothing": "moduleUnload funcSetAttribute",
    "one": "moduleLoadData moduleGetFunction ctxGetCurrent",
    "most_threads": "funcGetAttribute",
    "launch": "launchKernel",
}


@cache
def _library():
    with tempfile.TemporaryDirectory() as folder:
        built, headers = Path(folder, "driver.so"), sysconfig.get_path("include")
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["gcc", "-shared", "-fPIC", "-I", headers, source, "-o", built], check=True)
        return ctypes.PyDLL(str(built))


def variable(name):
    return ctypes.c_long.in_dll(_library(), name)


def count(name):
    return variable(name).value


def install():
    """Cython modules import each other's functions from capsules, so those are pointed here."""
    repoint = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    for module, table in ((runtime, RUNTIME), (driver, DRIVER)):
        for stand_in, names in table.items():
            for name in names.split():
                repoint(module.__pyx_capi__[name], getattr(_library(), stand_in))
    # Python code reaches these without the capsules.
    runtime.getDeviceCount, runtime.getDevice = _library().one, _library().zero
    runtime.driverGetVersion, runtime.setDevice = _library().version, lambda device: None
