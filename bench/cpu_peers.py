"""Peers on the CPU. ISPC and Halide are installed, and their programs built, under build/bench."""

import ctypes
import ctypes.util
import functools
import importlib.util
import os
import shutil
import subprocess
import sys
from ctypes import POINTER, c_float, c_int32, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from builds import BENCH, CACHE, CC, Missing, cached
from torch import Tensor
from workload import Call, lazily

HERE, FOLDER = BENCH / "peers", CACHE / "cpu"
ISPC_TARGETS = {
    "avx2": ["avx2-i32x8", "avx2-i32x16"],
    "avx512": ["avx512skx-i32x16", "avx512skx-i32x8"],
    "neon": ["neon-i32x4", "neon-i32x8"],
}
HALIDE_TARGETS = {
    "avx2": "x86-64-linux-sse41-avx-f16c-fma-avx2",
    "avx512": "x86-64-linux-sse41-avx-f16c-fma-avx2-avx512-avx512_skylake",
    "neon": "arm-64-linux",
}
HALIDE_SCHEDULERS = ["Adams2019", "Mullapudi2016", "Li2018"]


def own_simd() -> str:
    flags = Path("/proc/cpuinfo").read_text().split()
    return "avx512" if "avx512vl" in flags else "avx2" if "avx2" in flags else "neon"


def run(*command: str | Path, **environment: str) -> None:
    subprocess.run(command, check=True, env=os.environ | environment)


def build_ispc(folder: Path, simd: str) -> None:
    missing = [t for t in ISPC_TARGETS[simd] if not (folder / f"{t}.so").exists()]
    ispc = Path(shutil.which("ispc") or folder / "ispc/bin/ispc")
    if missing and not ispc.exists():
        print("installing ISPC from conda-forge", file=sys.stderr)
        run("micromamba", "create", "-yq", "-p", folder / "ispc", "-c", "conda-forge", "ispc")
    for target in missing:
        code = folder / f"{target}.o"
        run(ispc, "-O2", "--pic", "--woff", f"--target={target}", HERE / "kernels.ispc", "-o", code)
        run("cc", "-O2", "-fopenmp", "-shared", "-fPIC", HERE / "threads.c", code,
            "-o", code.with_suffix(".so"))  # fmt: skip


def build_halide(folder: Path, simd: str, threads: int) -> None:
    library, packages = folder / f"halide-{simd}.so", folder / "python"
    scripts = [HERE / "halide_filters.py", HERE / "halide_scheduled.py"]
    if library.exists() and all(s.stat().st_mtime < library.stat().st_mtime for s in scripts):
        return
    if not (packages / "halide").exists() and not importlib.util.find_spec("halide"):
        print("installing Halide from PyPI", file=sys.stderr)
        run(
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--target",
            packages,
            "halide",
        )
    for script in scripts:
        target = HALIDE_TARGETS[simd]
        run(sys.executable, script, folder, target, str(threads), PYTHONPATH=str(packages))
    run("cc", "-shared", *sorted(folder.glob("halide_*.o")), "-lpthread", "-ldl", "-o", library)


def build(name: str) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    threads = int(os.environ.get("HL_NUM_THREADS", len(os.sched_getaffinity(0))))
    try:
        if name == "ISPC":
            build_ispc(FOLDER, own_simd())
        else:
            build_halide(FOLDER, own_simd(), threads)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Missing(name) from error


def as_words(arguments: tuple[Any, ...]) -> list[Any]:
    word = lambda a: c_float(a) if isinstance(a, float) else a
    return [c_void_p(a.data_ptr()) if isinstance(a, Tensor) else word(a) for a in arguments]


def built_call(library: str, function: str, result: Tensor, arguments: tuple[Any, ...]) -> Call:
    def make() -> Call:
        if not (FOLDER / f"{library}.so").exists():
            raise Missing(f"build of {library}")
        call = ctypes.CDLL(str(FOLDER / f"{library}.so"))[function]
        words = as_words(arguments)
        return lambda: (call(*words), result)[1]

    return lazily(make)


def ispc(function: str, *arguments: Any) -> list[Call]:
    """The last argument is the output."""
    return [built_call(t, function, arguments[-1], arguments) for t in ISPC_TARGETS[own_simd()]]


@functools.cache
def c_loops() -> ctypes.CDLL:
    command = [*CC, "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
    return ctypes.CDLL(str(cached(FOLDER / own_simd(), [BENCH / "bytes/loops.c"], command, "-lm")))


def c_loop(function: str, *arguments: Any) -> Call:
    """The last argument is the output."""
    words = as_words(arguments)
    return lambda: (c_loops()[function](*words), arguments[-1])[1]


def halide(function: str, src: Tensor, dst: Tensor, by_hand: bool = False) -> list[Call]:
    schedules = ["0", "1"] if by_hand else HALIDE_SCHEDULERS
    library, images = f"halide-{own_simd()}", (halide_image(src), halide_image(dst))
    return [built_call(library, f"{function}_{s}", dst, images) for s in schedules]


@functools.cache
def openblas_function(name: str) -> Any:
    """From the system's OpenBLAS, else from the one in SciPy's wheel."""
    if found := ctypes.util.find_library("openblas"):
        return ctypes.CDLL(found)[f"cblas_{name}"]
    for wheel in Path(np.__file__).parents[1].glob("scipy.libs/libscipy_openblas*.so"):
        return ctypes.CDLL(str(wheel))[f"scipy_cblas_{name}"]
    raise Missing("OpenBLAS")


def openblas(name: str, result: Tensor | None, *arguments: Any) -> Call:
    """Without a `result`, it is the float that the function returns."""

    def make() -> Call:
        function, words = openblas_function(name), as_words(arguments)
        function.restype = c_float if result is None else None
        return lambda: [function(*words)] if result is None else (function(*words), result)[1]

    return lazily(make)


class HalideBuffer(ctypes.Structure):
    _fields_ = [
        ("device", c_uint64),
        ("device_interface", c_void_p),
        ("host", c_void_p),
        ("flags", c_uint64),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("rank", c_int32),
        ("axes", POINTER(c_int32)),
        ("padding", c_void_p),
    ]


def halide_image(image: Tensor) -> Any:
    words = [n for pair in zip(image.shape[::-1], image.stride()[::-1]) for n in (0, *pair, 0)]
    code, bits = 2 if image.is_floating_point() else 1, 8 * image.element_size()
    axes = (c_int32 * len(words))(*words)
    buffer = HalideBuffer(0, None, image.data_ptr(), 0, code, bits, 1, image.dim(), axes, None)
    return ctypes.pointer(buffer)
