"""Compiles the filters of examples/filters.sk, written in Halide, with each autoscheduler.

Usage: halide_filters.py FOLDER TARGET THREADS. As in the originals, every stage clamps at the edge.
"""

import sys
from pathlib import Path
from typing import Any

import halide as hl  # type: ignore[import-not-found]

SIZE = 4096
TAPS = [0.028, 0.066, 0.124, 0.180, 0.204, 0.180, 0.124, 0.066, 0.028]
SCHEDULERS = ["Adams2019", "Mullapudi2016", "Li2018"]
x, y = hl.Var("x"), hl.Var("y")


def stage(value: Any) -> Any:
    function = hl.Func()
    function[x, y] = value
    return function


def clamped(function: Any, src: Any) -> Any:
    return hl.BoundaryConditions.repeat_edge(function, [(0, src.width()), (0, src.height())])


def smooth(src: Any) -> Any:
    g = hl.BoundaryConditions.repeat_edge(src)
    sides = g[x - 1, y] + g[x + 1, y] + g[x, y - 1] + g[x, y + 1]
    corners = g[x - 1, y - 1] + g[x + 1, y + 1] + g[x - 1, y + 1] + g[x + 1, y - 1]
    return stage(0.25 * g[x, y] + 0.125 * sides + 0.0625 * corners)


def unsharp(src: Any) -> Any:
    # Clamping the source is enough here, as the two blurs go along different axes.
    g = hl.BoundaryConditions.repeat_edge(src)
    across = stage(sum(hl.f32(tap) * g[x + i - 4, y] for i, tap in enumerate(TAPS)))
    soft = stage(sum(hl.f32(tap) * across[x, y + i - 4] for i, tap in enumerate(TAPS)))
    return stage(g[x, y] + 1.5 * (g[x, y] - soft[x, y]))


def harris(src: Any) -> Any:
    g = hl.BoundaryConditions.repeat_edge(src)
    weights = [(-1, 1), (0, 2), (1, 1)]
    dx = stage(sum(w * (g[x + 1, y + k] - g[x - 1, y + k]) for k, w in weights))
    dy = stage(sum(w * (g[x + k, y + 1] - g[x + k, y - 1]) for k, w in weights))
    products = [clamped(stage(a[x, y] * b[x, y]), src) for a, b in [(dx, dx), (dy, dy), (dx, dy)]]
    window = [(i, j) for j in (-1, 0, 1) for i in (-1, 0, 1)]
    xx, yy, xy = (stage(sum(p[x + i, y + j] for i, j in window))[x, y] for p in products)
    return stage(xx * yy - xy * xy - hl.f32(0.04) * (xx + yy) * (xx + yy))


def main() -> None:
    folder, target, threads = Path(sys.argv[1]), hl.Target(sys.argv[2]), sys.argv[3]
    hl.compile_standalone_runtime(str(folder / "halide_runtime.o"), target)
    target = target.with_feature(hl.TargetFeature.NoRuntime)
    for scheduler in SCHEDULERS:
        plugins = Path(hl.__file__).parent.glob(f"lib*/libautoschedule_{scheduler.lower()}.*")
        hl.load_plugin(str(next(plugins)))
        for describe in (smooth, unsharp, harris):
            src = hl.ImageParam(hl.Float(32), 2, "src")
            src.set_estimates([(0, SIZE), (0, SIZE)])
            pipeline = hl.Pipeline(describe(src).set_estimates([(0, SIZE), (0, SIZE)]))
            choice = hl.AutoschedulerParams(scheduler, {"parallelism": threads})
            pipeline.apply_autoscheduler(target, choice)
            name = f"{describe.__name__}_{scheduler}"
            pipeline.compile_to_object(str(folder / f"halide_{name}.o"), [src], name, target)


if __name__ == "__main__":
    main()
