#!/usr/bin/env python3
"""Times `skc run` as a whole command: its start, a large JPEG beside Pillow, a folder, and video."""

import argparse
import dataclasses
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
SKC = ROOT / os.environ.get("BUILD", "build") / "skc"
LENS = [str(ROOT / "examples/lens.sk"), "undistort", "k=-0.2,0.05"]
JPEG = {"quality": 95, "subsampling": 0}  # as skc writes it


@dataclasses.dataclass
class Times:
    wall: float
    processor: float


def processor_seconds() -> float:
    usages = map(resource.getrusage, [resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN])
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measure(action: Callable[[], object], rounds: int) -> Times:
    walls, processors = [], []
    for _ in range(rounds):
        wall, processor = time.perf_counter(), processor_seconds()
        action()
        walls.append(time.perf_counter() - wall)
        processors.append(processor_seconds() - processor)
    return Times(statistics.median(walls), statistics.median(processors))


def skc(*words: str, backend: str = "") -> None:
    subprocess.run([SKC, "run", *words], check=True, env=os.environ | {"SK_BACKEND": backend})


def photograph(width: int, height: int) -> Image.Image:
    """Smooth shapes with some grain, which compress about as a photograph does."""
    random = np.random.default_rng(0)
    shapes = Image.fromarray(random.integers(0, 240, (40, 60, 3), dtype="u1"))
    grain = (
        random.integers(0, 8, (1, width, 3), dtype="u1")
        * (np.arange(height) % 3 > 0)[:, None, None]
    )
    return Image.fromarray(
        np.asarray(shapes.resize((width, height), Image.Resampling.BILINEAR)) + grain
    )


def pixels(path: str) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def start(settings: argparse.Namespace) -> None:
    photograph(64, 64).save("small.png")
    for backend in ["cpu", ""]:

        def run(backend: str = backend) -> None:
            skc(*LENS, "src=small.png", f"dst=small-{backend}.png", backend=backend)

        first, later = measure(run, 1), measure(run, 5)
        print(
            f"lens on 64 x 64, {backend or 'default'} device: first run {first.wall * 1e3:.0f} ms, "
            f"then {later.wall * 1e3:.0f} ms (processor {later.processor * 1e3:.0f} ms)"
        )
    assert np.array_equal(pixels("small-cpu.png"), pixels("small-.png"))


def jpeg(settings: argparse.Namespace) -> None:
    photograph(9504, 6336).save("large.jpg", **JPEG)
    peer = measure(lambda: Image.open("large.jpg").save("pillow.jpg", **JPEG), settings.rounds)
    print(f"60-megapixel JPEG, Pillow: {peer.wall:.2f} s (processor {peer.processor:.2f} s)")
    expected = pixels("pillow.jpg")[::16].astype("i2")
    for element in settings.types.split(","):
        Path("copy.sk").write_text(f"kernel void k({element} a<>, out {element} b<>) {{ b = a; }}")
        photograph(8, 8).save("tiny.jpg")
        skc("copy.sk", "a=tiny.jpg", "b=ours.jpg", backend="cpu")
        ours = measure(lambda: skc("copy.sk", "a=large.jpg", "b=ours.jpg"), settings.rounds)
        assert abs(pixels("ours.jpg")[::16] - expected).mean() < 0.5
        print(
            f"  {element}: {ours.wall:.2f} s, {ours.wall / peer.wall:.2f} x "
            f"(processor {ours.processor:.2f} s, {ours.processor / peer.processor:.2f} x)"
        )


def folder(settings: argparse.Namespace) -> None:
    count = 4 * len(os.sched_getaffinity(0))
    Path("photos").mkdir()
    photograph(4000, 3000).save("photos/0.jpg", **JPEG)
    for number in range(1, count):
        os.link("photos/0.jpg", f"photos/{number}.jpg")
    skc(*LENS, "src=photos/0.jpg", "dst=one.jpg")
    ours = measure(lambda: skc(*LENS, "src=photos/*.jpg", "dst=out/{}.jpg"), 1)
    results = [path.read_bytes() for path in Path("out").iterdir()]
    assert results == [Path("one.jpg").read_bytes()] * count
    print(
        f"lens on {count} JPEGs of 12 megapixels: {count / ours.wall:.1f} files a second, "
        f"{ours.processor / ours.wall:.1f} cores busy"
    )


def video(settings: argparse.Namespace) -> None:
    """The frames come from `cat` and go to this script, which checks every byte."""
    photograph(1920, 1080).save("frame.ppm")
    skc(*LENS, "src=frame.ppm", "dst=expected.ppm", backend="cpu")
    expected = Path("expected.ppm").read_bytes()
    frame, arrivals = bytearray(len(expected)), [time.perf_counter()]
    source = subprocess.Popen(["cat", *["frame.ppm"] * settings.frames], stdout=subprocess.PIPE)
    words = [str(SKC), "run", *LENS, "src=-", "dst=ppm:-"]
    with source, subprocess.Popen(words, stdin=source.stdout, stdout=subprocess.PIPE) as ours:
        while ours.stdout.readinto(frame):  # type: ignore[union-attr]
            assert frame == expected
            arrivals.append(time.perf_counter())
    assert ours.returncode == 0 and len(arrivals) == settings.frames + 1
    print(
        f"lens on {settings.frames} frames of 1080p, through pipes: the first after "
        f"{arrivals[1] - arrivals[0]:.2f} s, then "
        f"{(settings.frames - 1) / (arrivals[-1] - arrivals[1]):.0f} a second"
    )


PARTS = {part.__name__: part for part in [start, jpeg, folder, video]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--types", default="fixed3,fixed4,float3,float4,half3")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--frames", type=int, default=600)
    settings = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["SK_CACHE_DIR"] = f"{scratch}/cache"
        for name in settings.parts or PARTS:
            PARTS[name](settings)


if __name__ == "__main__":
    main()
