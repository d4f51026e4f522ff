"""Makes a valid case from a seed."""

import itertools

from model import Case, Run, launch
from nest_pipelines import PipelineSupplier, Supplier
from random_code import Dice
from random_kernels import KernelMaker
from random_pipelines import PipelineMaker
from row_pipelines import RowSupplier
from stream_pool import StreamPool

EXTENTS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 20, 31, 32, 33, 36, 63, 64, 65, 68]
WIDE_EXTENTS = [127, 128, 129, 132, 255, 256, 257, 260, 513, 1028]
LONG_EXTENTS = [4095, 4096, 8200, 20483, 40000]
KINDS = "nest pipeline nest code nest pipeline nest code rows nest".split()
SUPPLIERS = {"nest": Supplier, "pipeline": PipelineSupplier, "rows": RowSupplier}


def kind_of(seed):
    return KINDS[seed % len(KINDS)]


def make_run(pool, layout):
    dice, rank = pool.dice, len(pool.axes)
    extents = {"1": 1, "d": dice.randint(1, 5), **{a: dice.choice(EXTENTS) for a in "hwk"}}
    if rank == 1 or rank == 2 and dice.chance(0.3):
        extents["w"] = dice.choice(WIDE_EXTENTS)
    if rank == 1 and dice.chance(0.15):
        extents["w"] = dice.choice(LONG_EXTENTS)
    extents["k"] = pool.known_depth or extents["k"]
    if rank == 3:
        extents["h"] = min(extents["h"], 17)
    for blocks, axis in ("x", "w"), ("y", "h"):  # of a reduction's target
        extents[blocks] = dice.choice([n for n in range(1, 70) if extents[axis] % n == 0])
    return Run(extents, layout, dice.choice([64, 64, 1000]))


def with_overlap(pool, call):
    """The pipeline on crops of its arguments, with inputs that share an output's memory."""
    views, pipeline = call.detail
    pairs = list(zip(pipeline.stream_parameters, (view.stream for view in views)))
    outputs, margin, views = [s for p, s in pairs if p.is_written], pool.dice.randint(0, 3), []
    for parameter, stream in pairs:
        alike = [s for s in outputs if s.is_like(stream) and not parameter.is_written]
        views.append(pool.crop(pool.dice.choice(alike or [stream]), margin))
    return launch(pipeline, call.args, views)


def make_call(dice, pool):
    names = (f"case@_{i}" for i in itertools.count())
    overlaps = dice.chance(0.25)
    if not overlaps and dice.chance(0.2):
        pool.known_depth = dice.choice([1, 3, 4, 16, 33])
    if dice.chance(0.45):
        effect = "scatter" if dice.chance(0.06) else None
        return KernelMaker(pool, next(names), False).launch(dice.literal, effect)
    pool.argument(pool.axes)
    has_sum = dice.is_exact and not overlaps and dice.chance(0.12)
    maker = PipelineMaker(pool, names, dice.literal(dice.type()))
    call = maker.launch(dice.choice([1, 2, 2, 3, 4]) + 3 * pool.is_cheap, 2, has_sum)
    return with_overlap(pool, call) if overlaps else call


def generate(seed):
    """The seed's last digit says which kind of case it is."""
    dice, kind = Dice(seed), kind_of(seed)
    if kind != "code":
        return SUPPLIERS[kind](dice).case(seed)
    dice.is_exact = dice.chance(0.95)
    pool = StreamPool(dice, dice.choice(["w", "hw", "hw", "hw", "hw", "dhw"]))
    call = make_call(dice, pool)
    layouts = "DENSE", "DENSE", "ALIGNED_VIEW", "UNALIGNED_VIEW"
    return Case(seed, call, tuple(make_run(pool, layout) for layout in layouts))
