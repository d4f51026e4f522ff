"""Prints cases as one SK program, whose main writes each array before and after each run."""

import math

from model import Node, Type
from printing import device_text, indent, literal_value, scalar_literal

AXES = "dhwkxy"


def host_constant(node):
    if node.type.is_float and math.isfinite(node.detail):
        text = literal_value(node)[0].item().hex()
    else:
        text = scalar_literal(Node("literal", Type(node.type.scalar), (), node.detail))
    if node.type.width == 1:
        return text
    return f"sk_make_{node.type}({', '.join([text] * node.type.width)})"


def host_view(view):
    corner = ", ".join(map(str, [*view.corner, 0, 0][:3]))
    name = view.stream.name
    return f"crop({name}, {view.margin}, {corner})" if view.margin else name


def host_text(case):
    lines = [f'begin_case("case {case.seed}", layout, d, h, w);']
    for name, stream in case.arguments().items():
        shape = f"{len(stream.axes)}, {', '.join(stream.axes.rjust(3, '1'))}"
        seed, type = case.seed * 256 + int(name[1:]), f"SK_{str(stream.type).upper()}"
        lines.append(f"sk_stream *{name} = make_data({seed}, {type}, {shape});")
    views, entry = case.call.detail
    words = [*map(host_constant, case.call.args), *map(host_view, views)]
    body = indent("\n".join([*lines, f"{entry.name}({', '.join(words)});", "write_results();"]))
    extents = ", ".join(f"int {axis}" for axis in AXES)
    return f"static void run@(Layout layout, {extents}) {{\n{body}\n}}\n"


def program(cases):
    calls = [
        f"run{i}({run.layout}, {', '.join(str(run.extents[axis]) for axis in AXES)});\n"
        for i, case in enumerate(cases)
        for run in case.runs
    ]
    texts = ((device_text(c) + host_text(c)).replace("@", str(i)) for i, c in enumerate(cases))
    start = "int main(int argc, char **argv) {\n    open_results(argc, argv);"
    end = indent("".join(calls)) + "    return 0;\n}\n"
    return "\n".join(['#include "data.h"\n', *texts, start, end])
