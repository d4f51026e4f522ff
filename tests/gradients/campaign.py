#!/usr/bin/env python3
"""Checks the gradients of generated programs against finite differences, for as long as asked."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import differences
import harness
import programs

BATCH = 3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=int(time.time()), help="the first one")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--on", default="cpu", help="back ends, with commas between")
    parser.add_argument("--optimised", action="store_true", help="as well as -O0 on the CPU")
    settings = parser.parse_args()
    builds = {"-O0": settings.on.split(",")}
    if settings.optimised:
        builds = {"-O0": ["cpu"], "--schedule=eager=1": builds["-O0"]}
    seed, failures, end = settings.seed, 0, time.monotonic() + settings.seconds
    while seed == settings.seed or time.monotonic() < end:
        is_affine = seed // BATCH % 2 == 0
        source = programs.make_source(range(seed, seed + BATCH), is_affine)
        with tempfile.TemporaryDirectory(prefix="sk-test-") as folder:
            try:
                faults = differences.find_faults(source, folder, builds, is_affine, seed)
            except harness.Failure as failure:
                faults = [str(failure)]
        if faults:
            failures += 1
            saved = harness.BUILD / f"gradients-{seed}.sk"
            saved.write_text(source)
            print(f"--seed {seed} fails; see {saved}", *faults[:4], sep="\n  ", flush=True)
        seed += BATCH
    print(f"{seed - settings.seed} programs, {failures} failing files")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
