"""Shrinks a failing case by trying simpler ones, many to a file, while one still fails."""

import re
import time
from dataclasses import replace

from model import View, block, has_loose_jump, launch, literal, steps_in, with_loop_heads
from printing import device_text

CANDIDATES_PER_FILE = 12


def simpler_nodes(node):
    """Every tree with one part removed or replaced by one of its own parts."""
    if node.op == "block":
        for i in range(len(node.args)):
            yield block(*node.args[:i], *node.args[i + 1 :])
    elif node.op in ("if", "for", "switch"):
        arms = [arm for arm in node.args if arm.op == "block"]
        yield from (arm for arm in arms if node.op == "if" or not has_loose_jump(arm))
    elif node.op == "launch":
        yield from simpler_launches(node)
    elif node.type and node.args:
        yield from (part for arg in node.args for part in arg.walk() if part.type == node.type)
        yield literal(node.type, 1)
    for i, arg in enumerate(node.args):
        if node.op == "for" and i < 3:
            continue  # another header could loop for hours
        for simpler in simpler_nodes(arg):
            yield replace(node, args=(*node.args[:i], simpler, *node.args[i + 1 :]))


def names_used(function):
    """With the constants, those that give the shape, and one that a kernel writes."""
    names = {"i0", "s0", *(p.name for p in function.parameters if p.kind == "constant")}
    names |= set(re.findall(r"extent\((\w+)", str([p.stated for p in function.parameters])))
    names |= {view.stream.name for step in steps_in(function.body) for view in step.detail.views}
    if not function.is_pipeline:
        names.add(next(p.name for p in function.parameters if p.is_written))
    nodes = with_loop_heads(function.body)
    nodes += [n for scope in nodes if scope.op == "scope" for s in scope.detail for n in s.extents]
    for node in nodes:
        if node.op == "scatter":
            names.add(node.detail[0].name)
        elif node.op in ("gather", "row", "sample"):
            names.add(node.detail.name)
        elif node.op in ("variable", "extent", "assign"):
            names.add((node.detail if node.op == "variable" else node.detail[0]).split(".")[0])
    return names


def simpler_launches(node):
    views, function = node.detail
    yield launch(function, node.args, [View(view.stream, reshape=view.reshape) for view in views])
    for body in [function.body, *simpler_nodes(function.body)]:
        used = names_used(replace(function, body=body))
        parameters = tuple(p for p in function.parameters if p.name in used)
        kept = [view for view, p in zip(views, function.stream_parameters) if p.name in used]
        yield launch(replace(function, parameters=parameters, body=body), node.args, kept)


def simpler_cases(case):
    return (replace(case, call=call) for call in simpler_nodes(case.call))


def shrink(case, fault, find_faults, seconds):
    """`find_faults` gives a Fault or None for each of some cases."""
    deadline, tried = time.monotonic() + seconds, {device_text(case)}
    case = replace(case, runs=(fault.run,)) if fault.run else case
    while time.monotonic() < deadline:
        size, texts = len(device_text(case)), {device_text(c): c for c in simpler_cases(case)}
        untried = sorted((t for t in texts if t not in tried and len(t) < size), key=len)
        # Bold steps rarely keep the fault, so each file spans the whole range of them.
        batch = untried[:: len(untried) // CANDIDATES_PER_FILE + 1]
        if not batch:
            break
        candidates = [texts[text] for text in batch]
        for text, candidate, found in reversed(
            list(zip(batch, candidates, find_faults(candidates)))
        ):
            if found and found.kind == fault.kind:
                case, fault = candidate, found
            else:
                tried.add(text)
    return case, fault
