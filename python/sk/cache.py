"""Compiled files. The compiler keeps them, in the cache that `skc run` uses too."""

import contextlib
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


@contextlib.contextmanager
def library(source: Path, options: list[str]) -> Iterator[Path]:
    """The shared library compiled from `source`, which exists until the block ends."""
    source.open("rb").close()  # a missing file is an OSError, not a CompileError
    with tempfile.TemporaryDirectory(prefix="sk-") as folder:
        link = Path(folder, "library.so")
        command = [str(SKC), "build", "--shared", "--no-host-code", "--cached", *options]
        command += [f"--prefix={PREFIX}", "-o", str(link), "--", source.name]
        result = subprocess.run(
            command,
            cwd=source.parent,
            env=_environment(),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if result.returncode:
            raise CompileError(f"cannot compile {source}:\n{result.stderr.rstrip()}")
        print(result.stdout, end="")
        if result.stderr:
            warnings.warn(result.stderr.rstrip(), stacklevel=4)
        yield link.resolve()
