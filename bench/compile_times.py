"""The compiler's own time and memory, and what its output costs the C compiler."""

import re
import statistics
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from os import sched_getaffinity
from pathlib import Path

import builds
from builds import BENCH, BUILD, CACHE, CC, ROOT

Figure = tuple[str, float, float, str]  # what, measured, target, unit


def measure(*command: object, repeats: int) -> tuple[float, float]:
    """The median milliseconds and MiB."""
    launcher = builds.cached(CACHE, [BENCH / "native/measure.c"], [*CC, "-O2"])
    runs = [builds.run(launcher, *command).split()[-2:] for _ in range(repeats)]
    milliseconds, kib = (statistics.median(map(float, column)) for column in zip(*runs))
    return milliseconds, kib / 1024


def repeated(source: Path, copies: int, folder: str) -> Path:
    """The source several times over, with its kernels renamed."""
    text, path = source.read_text(), Path(folder) / f"copies{copies}.sk"
    names = "|".join(re.findall(r"^kernel \w+ (\w+)", text, re.M))
    path.write_text("".join(re.sub(rf"\b({names})\(", rf"\g<1>{i}(", text) for i in range(copies)))
    return path


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        skc = lambda source, repeats: measure(
            BUILD / "skc", source, "--out-dir", folder, repeats=repeats
        )
        cc = lambda source: measure(
            *CC,
            "-O2",
            f"-I{BUILD / 'include'}",
            f"-I{source.parent}",
            "-c",
            f"{folder}/{source.name}.c",
            "-o",
            f"{folder}/{source.name}.o",
            repeats=1,
        )
        lens, examples = ROOT / "examples/lens.sk", sorted(ROOT.glob("examples/*.sk"))
        milliseconds, mib = skc(lens, 9)
        yield "skc lens.sk", milliseconds, 40, "ms"
        yield "skc lens.sk, memory", mib, 20, "MiB"
        milliseconds, source = max((skc(source, 3)[0], source) for source in examples)
        yield f"slowest example ({source.name})", milliseconds, 300, "ms"
        few, many = (skc(repeated(lens, copies, folder), 1)[0] for copies in (10, 100))
        yield "100 copies of lens.sk against 10", many / few, 12, "x"
        with ThreadPoolExecutor(max(1, len(sched_getaffinity(0)) // 2)) as pool:
            (milliseconds, _), source = max(zip(pool.map(cc, examples), examples))
        yield f"cc -O2 on the slowest example ({source.name})", milliseconds / 1e3, 3, "s"


def print_figures() -> None:
    for what, measured, target, unit in figures():
        verdict = "met" if measured <= target else "MISSED"
        print(f"{what:48} {measured:7.3g} {unit:3}  {verdict} {target}", flush=True)
