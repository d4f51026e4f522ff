"""Shrinks a failing case by trying simpler ones, many to a file, while one still fails."""

import time
from dataclasses import replace

from model import Case, block, literal
from printing import device_text

CANDIDATES_PER_FILE = 12


def has_loose_jump(node):
    inner = () if node.op == "for" else node.args
    return node.op in ("break", "continue") or any(map(has_loose_jump, inner))


def simpler_nodes(node):
    """Every tree with one part removed or replaced by one of its own parts."""
    if node.op == "block":
        for i in range(len(node.args)):
            yield block(*node.args[:i], *node.args[i + 1 :])
    elif node.op in ("if", "for", "switch"):
        arms = [arm for arm in node.args if arm.op == "block"]
        yield from (arm for arm in arms if node.op == "if" or not has_loose_jump(arm))
    elif node.type and node.args:
        yield from (part for arg in node.args for part in arg.walk() if part.type == node.type)
        yield literal(node.type, 1)
    for i, arg in enumerate(node.args):
        if node.op == "for" and i == 1:
            continue  # a bound without its mask could loop for hours
        for simpler in simpler_nodes(arg):
            yield replace(node, args=(*node.args[:i], simpler, *node.args[i + 1 :]))


def without_unused_parameters(kernel):
    nodes = list(kernel.body.walk())
    used = {n.detail for n in nodes if n.op in ("variable", "gather")}
    used |= {n.detail[0] for n in nodes if n.op == "extent"} | {"o"}
    return replace(kernel, parameters=tuple(p for p in kernel.parameters if p.name in used))


def without_stage(case, i):
    """What the stage wrote becomes an argument; so does what the new last stage writes."""
    kernels = case.kernels[:i] + case.kernels[i + 1 :]
    fold = case.fold if i < len(case.kernels) else None
    kept = {k.parameters[-1].source for k in (kernels if fold else kernels[:-1])}
    streams = {n: s._replace(is_temporary=n in kept) for n, s in case.streams.items()}
    return Case(case.seed, streams, kernels, fold, case.runs)


def simpler_cases(case):
    stages = len(case.kernels) + bool(case.fold)
    yield from (
        without_stage(case, i) for i in range(stages) if stages > 1 and (i or len(case.kernels) > 1)
    )
    for i, kernel in enumerate(case.kernels):
        for body in [kernel.body, *simpler_nodes(kernel.body)]:
            simpler = replace(kernel, body=body)
            simpler = simpler if case.is_pipeline else without_unused_parameters(simpler)
            yield replace(case, kernels=(*case.kernels[:i], simpler, *case.kernels[i + 1 :]))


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
