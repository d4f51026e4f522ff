"""Evaluates calls and pipelines, one step after another. A stream is an array of its stored
elements, with a last axis for the components, and a view is NumPy's."""

import arithmetic as a
import numpy as np
from evaluation import Frame, run_kernel
from model import Function, block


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
    """Along x: the subtrees before each position, from the left, and then its own term."""
    terms = np.moveaxis(data, -2, 0)
    levels = [terms]
    while len(top := levels[-1]) > 1:
        levels.append(combine(top[: len(top) // 2 * 2 : 2], top[1::2]))
    results, positions = terms.copy(), np.arange(len(terms))
    for bit, subtrees in reversed(list(enumerate(levels))):
        first, later = positions >> bit == 1, (positions >> bit > 1) & (positions >> bit & 1 == 1)
        results[first] = subtrees[0]
        results[later] = combine(results[later], subtrees[(positions[later] >> bit) - 1])
    results[1:] = combine(results[1:], terms[1:])
    return np.moveaxis(results, 0, -2)


class PipelineFrame(Frame):
    """One call of a pipeline. Its scalars are those of a kernel with one element."""

    def __init__(self, function, constants, streams):
        super().__init__(function, (1,), constants, streams)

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
            PipelineFrame(callee, constants, arrays).run(callee.body, ~self.nobody)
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


def evaluate(case, run, arguments):
    """What each stream holds afterwards."""
    streams = {name: array.copy() for name, array in arguments.items()}
    sizes = {f"n_{name}": np.int32([[value]]) for name, value in run.extents.items()}
    host = PipelineFrame(Function("host", (), block()), sizes, streams)
    with np.errstate(all="ignore"):
        host.run(case.call, ~host.nobody)
    return streams
