"""Compiled files, kept by content.

A manifest is named by a hash of the source, the options and the compiler. It lists the hash of each
included file and of the library, which is named by that hash too. Nothing is trusted until the
hashes have been checked, and files only ever appear by renaming, so readers need no lock and a
damaged entry is simply a miss. Builders take a lock just to avoid doing the same work twice.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

from sk.errors import CompileError

SKC = Path(__file__).parent / "bin" / "skc"
PREFIX = "python_"
DESCRIPTOR = f"sk_module_{PREFIX}"


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _folder() -> Path:
    if os.environ.get("SK_CACHE_DIR"):
        return Path(os.environ["SK_CACHE_DIR"]).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "sk").absolute()


def _key(source: Path, options: list[str]) -> str:
    facts = [_hash(source), source.name, options, _hash(SKC), os.environ.get("CC")]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _find(manifest: Path, source: Path) -> Path | None:
    try:
        record = json.loads(manifest.read_bytes())
        built = manifest.with_name(f"{record['library']}.so")
        files = {source.parent / name: digest for name, digest in record["includes"].items()}
        files[built] = record["library"]
        is_shadowed = any((source.parent / name).exists() for name in record["absent"])
        is_current = not is_shadowed and all(_hash(file) == files[file] for file in files)
        return built if is_current else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def _prerequisites(rule: str) -> list[str]:
    """The files after the colon of the first rule in a makefile that skc wrote."""
    line = rule.replace("\\\n", " ").splitlines()[0]
    words = re.findall(r"(?:\\[ \t#:]|[^ ])+", line)[1:]
    return [re.sub(r"\\([ \t#:])", r"\1", word).replace("$$", "$") for word in words]


def _shadows(source: Path, names: list[str], options: list[str]) -> list[str]:
    """Files that do not exist, but would be included in place of one on -I if they did."""
    folders = [option[2:] for option in options if option.startswith("-I")]
    found = [os.path.relpath(n, f) for n in names for f in folders if n.startswith(f + os.sep)]
    places = [os.path.join(folder, name) for folder in ["", *folders] for name in found]
    return [place for place in places if not (source.parent / place).exists()]


def _compile(source: Path, options: list[str], work: Path) -> list[str]:
    """Builds work/library.so and returns the files it came from, relative to the source's folder."""
    command = [str(SKC), "build", "--shared", "--no-host-code", *options, f"--prefix={PREFIX}"]
    command += ["-o", str(work / "library.so"), "-MF", str(work / "rule"), "--", source.name]
    result = subprocess.run(
        command, cwd=source.parent, capture_output=True, encoding="utf-8", errors="replace"
    )
    if result.returncode:
        raise CompileError(f"cannot compile {source}:\n{result.stderr.rstrip()}")
    print(result.stdout, end="")
    if result.stderr:
        warnings.warn(result.stderr.rstrip(), stacklevel=6)
    return _prerequisites(os.fsdecode((work / "rule").read_bytes()))


def _publish(staged: Path, target: Path) -> None:
    if target.is_dir():
        target.rename(staged.with_suffix(".damaged"))
    staged.replace(target)


def _build(manifest: Path, source: Path, options: list[str]) -> Path:
    with tempfile.TemporaryDirectory(dir=manifest.parent, prefix="building-") as name:
        work = Path(name)
        started = time.time_ns()
        names = _compile(source, options, work)
        built = manifest.with_name(f"{_hash(work / 'library.so')}.so")
        _publish(work / "library.so", built)
        record = {
            "library": built.stem,
            "includes": {name: _hash(source.parent / name) for name in names},
            "absent": _shadows(source, names, options),
        }
        # A file that changed during the build may not be what the library was made from.
        if all((source.parent / name).stat().st_ctime_ns <= started for name in names):
            (work / "manifest").write_text(json.dumps(record))
            _publish(work / "manifest", manifest)
        return built


@contextlib.contextmanager
def library(source: Path, options: list[str]) -> Iterator[Path]:
    """The shared library compiled from `source`, which exists until the block ends."""
    manifest = _folder() / f"{_key(source, options)}.json"
    with contextlib.ExitStack() as stack:
        built = _find(manifest, source)
        if not built:
            try:
                manifest.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                lock = stack.enter_context(manifest.with_suffix(".lock").open("w"))
                fcntl.flock(lock, fcntl.LOCK_EX)
            except OSError as error:
                warnings.warn(f"sk cannot use its cache: {error}", stacklevel=4)
                manifest = Path(stack.enter_context(tempfile.TemporaryDirectory()), manifest.name)
            built = _find(manifest, source) or _build(manifest, source, options)
        yield built
