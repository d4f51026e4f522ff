"""Evaluates calls and pipelines, one step after another. A stream is an array of its stored
elements, with a last axis for the components, and a view is NumPy's."""

import math

import arithmetic as a
import numpy as np
from evaluation import Frame, run_kernel
from model import Function, block, steps_in

# The roundings that one element of a float scan may meet, beyond those of a balanced tree.
EXTRA_DEPTH = 32


def view_of(array, view):
    shape = array.shape[:-1]
    if view.reshape:
        return array.reshape(*(shape[::-1] if view.reshape == "turned" else [-1]), array.shape[-1])
    box = []
    for n, start in zip(shape, view.corner[::-1]):
        margin = min(view.margin, n - 1)
        box.append(slice(min(start, margin), min(start, margin) + n - margin))
    return array[tuple(box)]


def iterator(shape, low, high):
    positions = np.moveaxis(np.indices(shape, "f4")[::-1], 0, -1)
    steps = (np.float32(high) - np.float32(low)) / np.float32(shape[::-1])
    return a.fma(*np.broadcast_arrays(positions, steps, np.float32(low)))


def tree(combine, terms):
    """The pairwise tree along the first axis."""
    while len(terms) > 1:
        paired = len(terms) // 2 * 2
        terms = np.concatenate([combine(terms[:paired:2], terms[1:paired:2]), terms[paired:]])
    return terms[0]


def reduce(combine, data, target):
    """Each block along x, then y, and so on."""
    for axis, blocks in reversed(list(enumerate(target))):
        split = data.reshape(*data.shape[:axis], blocks, -1, *data.shape[axis + 1 :])
        data = tree(combine, np.moveaxis(split, axis + 1, 0))
    return data


def scan(combine, data):
    data, distance = data.copy(), 1
    while distance < data.shape[-2]:
        data[..., distance:, :] = combine(data[..., :-distance, :], data[..., distance:, :])
        distance *= 2
    return data


class PipelineFrame(Frame):
    """One call of a pipeline. Its scalars are those of a kernel with one element."""

    def __init__(self, function, constants, streams, bounds):
        super().__init__(function, (1,), constants, streams)
        self.bounds = bounds

    def declare(self, stream):
        if stream.extents:
            shape = tuple(self.value(node).item() for node in stream.extents)
        else:
            extents = dict(zip("whd", self.streams["s0"].shape[-2::-1])) | {"1": 1, "n": 0}
            shape = tuple(extents[axis] for axis in stream.axes)
        zeros = np.zeros((*shape, stream.type.width), stream.type.dtype)
        self.streams[stream.name] = iterator(shape, *stream.span) if stream.span else zeros

    def launch(self, node, arrays):
        views, callee = node.detail
        constants = {p.name: self.value(arg) for p, arg in zip(callee.parameters, node.args)}
        arrays = {
            p.name: array if p.is_written else array.copy()
            for p, array in zip(callee.stream_parameters, arrays)
        }
        if callee.is_pipeline:
            PipelineFrame(callee, constants, arrays, self.bounds).run(callee.body, ~self.nobody)
        elif (pushed := run_kernel(callee, constants, arrays)) is not None:
            self.streams[views[-1].stream.name] = pushed

    def fold(self, node, arrays):
        views, fold = node.detail
        type = views[0].stream.type
        data = a.load(arrays[0], type)
        combine = a.COMBINATIONS[fold.operator]
        if fold.kind == "reduce":
            target = (1,) * (data.ndim - 1) if node.args else arrays[1].shape[:-1]
            result = reduce(combine, data, target)
        else:
            if fold.operator == "+" and type.is_float:
                depth = math.log2(data.shape[-2]) + EXTRA_DEPTH
                data = data.astype(np.longdouble)
                sizes = abs(data).cumsum(-2)
                self.bounds[views[1].stream.name] = sizes * depth * np.finfo(type.dtype).epsneg
            result = scan(combine, data)
        if node.args:
            self.variables[node.args[0].detail] = result.reshape(1, -1)
        else:
            arrays[1][...] = a.store(result, type)

    def run(self, node, mask):
        if node.op not in ("scope", "launch", "fold", "copy", "swap", "sort") or not mask.any():
            return super().run(node, mask)
        if node.op == "scope":
            for stream in node.detail:
                self.declare(stream)
            return self.run(node.args[0], mask)
        views = node.detail.views
        arrays = [view_of(self.streams[view.stream.name], view) for view in views]
        match node.op:
            case "launch":
                self.launch(node, arrays)
            case "fold":
                self.fold(node, arrays)
            case "copy":
                arrays[1][...] = arrays[0].copy()
            case "swap":
                self.streams |= {view.stream.name: x for view, x in zip(views, arrays[::-1])}
            case "sort":
                order = np.argsort(arrays[0][:, 0], kind="stable")
                for array in arrays:
                    array[...] = array[order]
        return mask


def is_exact(case):
    """Functions such as exp are promised the same bits everywhere, but not particular ones."""
    return not any(node.op == "inexact" for f in case.functions() for node in f.body.walk())


def has_float_scan(case):
    folds = (
        step.detail for f in case.functions() for step in steps_in(f.body) if step.op == "fold"
    )
    sums = [f for f in folds if f.callee.kind == "scan" and f.callee.operator == "+"]
    return any(f.views[0].stream.type.is_float for f in sums)


def evaluate(case, run, arguments):
    """What each stream holds afterwards, and for float scans how far from that they may be."""
    streams, bounds = {name: array.copy() for name, array in arguments.items()}, {}
    sizes = {f"n_{name}": np.int32([[value]]) for name, value in run.extents.items()}
    host = PipelineFrame(Function("host", (), block()), sizes, streams, bounds)
    with np.errstate(all="ignore"):
        host.run(case.call, ~host.nobody)
    return streams, bounds
