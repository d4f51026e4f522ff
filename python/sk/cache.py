"""Compiled files. The compiler keeps them, in the cache that `skc run` uses too."""

import contextlib
import hashlib
import os
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

from sk.errors import CompileError

SKC = Path(__file__).parent / "bin" / "skc"
PREFIX = "python_"
DESCRIPTOR = f"sk_module_{PREFIX}"


def _environment() -> dict[str, str] | None:
    """The compiler runs in the source's folder, but a relative setting means this one."""
    names = [name for name in ["SK_CACHE_DIR", "XDG_CACHE_HOME"] if os.environ.get(name)]
    return os.environ | {n: os.path.abspath(os.environ[n]) for n in names} if names else None


def run_skc(source: Path, words: list[str]) -> subprocess.CompletedProcess[str]:
    source.open("rb").close()  # a missing file is an OSError, not a CompileError
    result = subprocess.run(
        [str(SKC), *words, "--", source.name],
        cwd=source.parent,
        env=_environment(),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode:
        raise CompileError(f"cannot compile {source}:\n{result.stderr.rstrip()}")
    return result


def _digest(source: Path, options: list[str]) -> str:
    """For a build that the cache has not kept, and so has not named."""
    try:
        code = run_skc(source, ["--emit=ir", *options]).stdout.encode()
    except CompileError:  # an option is only for building
        code = source.read_bytes()
    return hashlib.sha256(repr(options).encode() + code).hexdigest()


@contextlib.contextmanager
def library(source: Path, options: list[str]) -> Iterator[tuple[Path, str]]:
    """The shared library compiled from `source`, which exists until the block ends, and a version
    that changes with the code."""
    with tempfile.TemporaryDirectory(prefix="sk-") as folder:
        link = Path(folder, "library.so")
        words = ["build", "--shared", "--no-host-code", "--cached", *options]
        result = run_skc(source, [*words, f"--prefix={PREFIX}", "-o", str(link)])
        print(result.stdout, end="")
        if result.stderr:
            warnings.warn(result.stderr.rstrip(), stacklevel=6)
        built = link.resolve()
        yield built, built.stem if link.is_symlink() else _digest(source, options)
