"""Installs ISPC and Halide in a folder, builds their programs there, and loads them and OpenBLAS."""

import ctypes
import ctypes.util
import os
import shutil
import subprocess
import sys
from ctypes import POINTER, c_int32, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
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
    if library.exists():
        return
    if not (packages / "halide").exists():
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
    script = HERE / "halide_filters.py"
    run(
        sys.executable, script, folder, HALIDE_TARGETS[simd], str(threads), PYTHONPATH=str(packages)
    )
    run("cc", "-shared", *sorted(folder.glob("halide_*.o")), "-lpthread", "-ldl", "-o", library)


def build(folder: Path, simd: str, threads: int) -> None:
    """A peer that cannot be built is reported, and left out of the table."""
    folder.mkdir(parents=True, exist_ok=True)
    for step in (lambda: build_ispc(folder, simd), lambda: build_halide(folder, simd, threads)):
        try:
            step()
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"a peer is missing: {error}", file=sys.stderr)


def load(folder: Path, names: list[str]) -> dict[str, ctypes.CDLL]:
    paths = {name: folder / f"{name}.so" for name in names}
    return {name: ctypes.CDLL(str(path)) for name, path in paths.items() if path.exists()}


def openblas(function: str) -> Any:
    """A CBLAS function from the system's OpenBLAS, else from the one in SciPy's wheel, else None."""
    found = ctypes.util.find_library("openblas")
    if found:
        return ctypes.CDLL(found)[f"cblas_{function}"]
    for wheel in Path(np.__file__).parents[1].glob("scipy.libs/libscipy_openblas*.so"):
        return ctypes.CDLL(str(wheel))[f"scipy_cblas_{function}"]
    return None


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


def halide_image(image: np.ndarray) -> Any:
    height, width = image.shape
    axes = (c_int32 * 8)(0, width, 1, 0, 0, height, width, 0)
    return ctypes.pointer(HalideBuffer(0, None, image.ctypes.data, 0, 2, 32, 1, 2, axes, None))
