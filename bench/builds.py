"""Builds programs and peers, into files named after their content."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
BUILD = Path(os.environ.get("BUILD", ROOT / "build")).resolve()
CACHE = BUILD / "bench"
CC = shlex.split(os.environ.get("CC", "cc"))
PREFIX = "bench_"


class BenchError(Exception):
    """A row cannot be measured, or its result is wrong."""


class Missing(Exception):
    """A peer is not installed."""


@dataclass(frozen=True)
class Program:
    build: Path
    source: Path
    options: tuple[str, ...]


@dataclass(frozen=True)
class Built:
    library: Path
    seconds: float


def run(*command: object) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, cwd=ROOT)
    if result.returncode:
        lines = result.stderr.splitlines() or [f"{words[0]} ended with status {result.returncode}"]
        raise BenchError(next((line for line in lines if "error" in line), lines[0]))
    return result.stdout


def cached(folder: Path, sources: Sequence[Path], command: list[str], *libraries: str) -> Path:
    """Compiles sources[0]; the others are what it includes."""
    key = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    key.update(" ".join(word for word in command[1:] if not word.startswith("-I")).encode())
    output = folder / f"{sources[0].name}-{key.hexdigest()[:16]}"
    if not output.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as partial:
            run(*command, sources[0], "-o", f"{partial}/output", *libraries)
            os.replace(f"{partial}/output", output)
    return output


def library_of(source: Path, build: Path, folder: Path = CACHE) -> Path:
    """It finds libsk's functions in the process that loads it."""
    command = [*CC, "-O2", "-shared", "-fPIC", f"-I{build / 'include'}"]
    return cached(folder, [source, *sorted(build.glob("include/*.h"))], command, "-lm")


def calls(build: Path) -> Path:
    return library_of(BENCH / "native/calls.c", build)


def cuda_peers(name: str) -> Path:
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
    if not nvcc:
        raise Missing("nvcc")
    architecture = os.environ.get("PEER_ARCH", "sm_90")
    command = [nvcc, "-O3", f"-arch={architecture}", "-shared", "-Xcompiler", "-fPIC"]
    return cached(CACHE / "peers", [BENCH / f"peers/{name}.cu", BENCH / "peers/peer.h"], command)


def build_program(program: Program, with_cpu_code: bool, cache: Path = CACHE) -> Built:
    with tempfile.TemporaryDirectory() as folder:
        code, start = Path(folder, f"{program.source.name}.c"), time.perf_counter()
        options = *program.options, f"--prefix={PREFIX}", "--out-dir", folder
        run(program.build / "skc", program.source, *options)
        if not with_cpu_code:  # it takes most of the C compiler's time
            code.write_text(re.sub(r"\.cpu = \w+", ".cpu = NULL", code.read_text()))
        library = library_of(code, program.build, cache)
        return Built(library, time.perf_counter() - start)


def build_as_python_does(program: Program, empty_cache: Path) -> Built:
    link, start = Path(tempfile.mkdtemp(dir=empty_cache), "library.so"), time.perf_counter()
    command = program.build / "skc", "build", "--shared", "--no-host-code", "--cached"
    options = *program.options, f"--prefix={PREFIX}", "-o", link
    run("env", f"SK_CACHE_DIR={link.parent}", *command, program.source, *options)
    return Built(link, time.perf_counter() - start)
