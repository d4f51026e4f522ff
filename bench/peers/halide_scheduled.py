"""Compiles three of the benchmark's pipelines, written in Halide and scheduled by hand.

Usage: halide_scheduled.py FOLDER TARGET. Each gets two schedules, numbered 0 and 1.
"""

import sys
from pathlib import Path
from typing import Any

import halide as hl  # type: ignore[import-not-found]

STAGES, LEVELS, DEPTH, ALPHA = 12, 8, 6, 1 / 7
LANES = 16
x, y, z, band, column = (hl.Var(name) for name in ("x", "y", "z", "band", "column"))
GUARD = hl.TailStrategy.GuardWithIf


def stage(name: str, value: Any, *axes: Any) -> Any:
    function = hl.Func(name)
    function[axes or (x, y)] = value
    return function


def clamped(function: Any, width: Any, height: Any) -> Any:
    return hl.BoundaryConditions.repeat_edge(function, [(0, width), (0, height)])


def chain(choice: int) -> tuple[Any, Any]:
    """Bands of rows, down which every stage slides; or tiles, in which each is computed whole."""
    src = hl.ImageParam(hl.Float(32), 2, "src")
    g, stages = hl.BoundaryConditions.repeat_edge(src), []
    for i in range(STAGES):
        cross = g[x, y] + g[x - 1, y] + g[x + 1, y] + g[x, y - 1] + g[x, y + 1]
        stages.append(stage(f"stage{i}", hl.f32(0.2) * cross))
        g = clamped(stages[-1], src.width(), src.height())
    *earlier, last = stages
    last.tile(x, y, column, band, x, y, *[(1024, 256), (512, 64)][choice])
    last.fuse(column, band, band).parallel(band).vectorize(x, LANES)
    for each in earlier:
        each.store_at(last, band).compute_at(last, band if choice else y).vectorize(x, LANES)
    return src, last


def local_laplacian(choice: int) -> tuple[Any, Any]:
    """The finest stack is never stored. Finer levels of the result slide down bands of rows."""
    src = hl.ImageParam(hl.Float(32), 2, "src")
    sizes = [(src.width(), src.height())]
    for _ in range(DEPTH - 1):
        sizes.append(((sizes[-1][0] + 1) // 2, (sizes[-1][1] + 1) // 2))

    def halved(name: str, finer: Any, level: int, *more: Any) -> Any:
        g = clamped(finer, *sizes[level - 1])
        weigh = lambda taps: (taps[0] + 3 * (taps[1] + taps[2]) + taps[3]) / 8
        down = stage(
            f"{name}_down", weigh([g[(x, 2 * y + j - 1, *more)] for j in range(4)]), x, y, *more
        )
        half = stage(name, weigh([down[(2 * x + i - 1, y, *more)] for i in range(4)]), x, y, *more)
        half.compute_root().reorder(x, *more, y).split(y, band, y, 8, GUARD).parallel(band)
        half.vectorize(x, LANES)
        down.compute_at(half, more[0] if more else y).vectorize(x, LANES)
        if level == 1 and more:
            finer.store_at(half, band).compute_at(half, y).vectorize(x, LANES)
        return half

    def doubled(coarser: Any, level: int, *more: Any) -> Any:
        g = clamped(coarser, *sizes[level + 1])
        far_x, far_y = x // 2 + 2 * (x % 2) - 1, y // 2 + 2 * (y % 2) - 1
        row = lambda j: hl.lerp(g[(x // 2, j, *more)], g[(far_x, j, *more)], 0.25)
        return hl.lerp(row(y // 2), row(far_y), 0.25)

    def boosted(layer: Any) -> Any:
        d = greys[0][x, y] * (LEVELS - 1) - layer
        return greys[0][x, y] + hl.f32(ALPHA) * d * hl.exp(-0.5 * d * d)

    greys = [hl.BoundaryConditions.repeat_edge(src)]
    stacks = [stage("stack0", boosted(z), x, y, z)]
    for level in range(1, DEPTH):
        greys.append(halved(f"grey{level}", greys[-1], level))
        stacks.append(halved(f"stack{level}", stacks[-1], level, z))
    results: list[Any] = []
    for level in reversed(range(DEPTH)):
        place = greys[level][x, y] * (LEVELS - 1)
        below = hl.clamp(hl.i32(place), 0, LEVELS - 2)
        layers = [stacks[level][x, y, k] if level else boosted(k) for k in (below, below + 1)]
        if results:
            layers = [layers[k] - doubled(stacks[level + 1], level, below + k) for k in (0, 1)]
        value = hl.lerp(*layers, place - below)
        results.append(
            stage(f"result{level}", value + doubled(results[-1], level) if results else value)
        )
    *coarser, dst = results
    dst.split(y, band, y, 64).parallel(band).vectorize(x, LANES)
    for each in coarser:
        if choice and each is coarser[-1]:
            each.store_at(dst, band).compute_at(dst, y).vectorize(x, LANES)
        else:
            each.compute_root().parallel(y, 8, GUARD).vectorize(x, LANES)
    return src, dst


def equalise(choice: int) -> tuple[Any, Any]:
    """Each band of rows has its own histogram, counted from brightness that is stored or not."""
    src = hl.ImageParam(hl.UInt(8), 3, "src")
    weighted = sum(weight * hl.u16(src[c, x, y]) for c, weight in enumerate((77, 150, 29)))
    luma, again = (stage(name, hl.u8((weighted + 128) >> 8)) for name in ("luma", "again"))
    pixel = hl.RDom([(0, src.dim(1).extent()), (0, src.dim(2).extent())])
    counts = stage("counts", hl.u32(0), x)
    counts[luma[pixel.x, pixel.y]] += hl.u32(1)
    up_to, level = stage("up_to", counts[x], x), hl.RDom([(1, 255)])
    up_to[level.x] = up_to[level.x - 1] + counts[level.x]
    levels = stage("levels", hl.u8(255 * hl.u64(up_to[x]) // up_to[255]), x)
    gain = stage("gain", hl.i16(levels[again[x, y]]) - hl.i16(again[x, y]))
    dst = stage("dst", hl.u8(hl.clamp(hl.i16(src[z, x, y]) + gain[x, y], 0, 255)), z, x, y)

    outer, inner = hl.RVar("outer"), hl.RVar("inner")
    parts = counts.update().split(pixel.y, outer, inner, 64).rfactor(outer, band)
    parts.compute_root().vectorize(x, LANES).update().parallel(band)
    (luma.compute_root().parallel(y) if choice else luma.compute_at(parts, inner)).vectorize(x, 32)
    for small in (counts, up_to, levels):
        small.compute_root()
    again.compute_at(dst, y).vectorize(x, 32)
    gain.compute_at(dst, y).vectorize(x, 32)
    dst.bound(z, 0, 3).unroll(z).vectorize(x, 32).parallel(y, 8)
    for packed in (src, dst.output_buffer()):
        packed.dim(0).set_bounds(0, 3).dim(1).set_stride(3)
    return src, dst


def main() -> None:
    folder, target = Path(sys.argv[1]), hl.Target(sys.argv[2])
    target = target.with_feature(hl.TargetFeature.NoRuntime)
    for describe in (chain, local_laplacian, equalise):
        for choice in range(2):
            (src, dst), name = describe(choice), f"{describe.__name__}_{choice}"
            dst.compile_to_object(str(folder / f"halide_{name}.o"), [src], name, target)


if __name__ == "__main__":
    main()
