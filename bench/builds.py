"""Builds what the rows need, in parallel, into files named after their content."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from libsk import BenchError

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
BUILD = Path(os.environ.get("BUILD", ROOT / "build")).resolve()
CACHE = BUILD / "bench"
PEER_KINDS = ("cub", "cublas", "handwritten")
CC = shlex.split(os.environ.get("CC", "cc"))
INCLUDE = f"-I{ROOT / 'runtime/include'}"


def run(*command: object) -> str:
    result = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, cwd=ROOT
    )
    if result.returncode:
        lines = result.stderr.splitlines() or [
            f"{command[0]} ended with status {result.returncode}"
        ]
        raise BenchError(next((line for line in lines if "error" in line), lines[0]))
    return result.stdout


def cached(folder: Path, sources: list[Path], command: list[str], libraries: str = "") -> Path:
    """Compiles sources[0]; the others are what it includes."""
    key = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    key.update(" ".join(word for word in command[1:] if word != INCLUDE).encode())
    output = folder / f"{sources[0].name}-{key.hexdigest()[:16]}"
    if not output.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as partial:
            run(*command, sources[0], "-o", f"{partial}/output", *libraries.split())
            os.replace(f"{partial}/output", output)
    return output


def native(name: str, *flags: str) -> Path:
    return cached(CACHE, [BENCH / "native" / name], [*CC, "-O2", *flags])


def peer(kind: str, arch: str) -> Path:
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
    if not nvcc:
        raise BenchError("needs nvcc")
    sources = [BENCH / f"peers/{kind}.cu", BENCH / "peers/peer.h"]
    command = [nvcc, "-O3", f"-arch={arch}", "-shared", "-Xcompiler", "-fPIC"]
    return cached(CACHE / "peers", sources, command, "-lcublas" if kind == "cublas" else "")


def program(source_and_options: str, cflags: str) -> Path:
    """A library that finds libsk's functions in the process that loads it."""
    with tempfile.TemporaryDirectory() as folder:
        run(BUILD / "skc", *source_and_options.split(), "--prefix=bench_", "--out-dir", folder)
        sources = [*Path(folder).glob("*.sk.c"), *sorted(ROOT.glob("runtime/include/*.h"))]
        return cached(CACHE, sources, [*CC, *cflags.split(), "-shared", "-fPIC", INCLUDE], "-lm")


def build_all(wanted: Iterable[str], arch: str, cflags: str) -> dict[str, Path | str]:
    """Each kind of peer, or source with options, gives a library or the reason why not."""

    def build(name: str) -> Path | str:
        try:
            return peer(name, arch) if name in PEER_KINDS else program(name, cflags)
        except (BenchError, OSError) as error:
            return str(error)

    names = sorted(set(wanted), key=lambda name: name not in PEER_KINDS)  # the slowest first
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(zip(names, pool.map(build, names)))
