"""Prints cases as one SK program, whose main writes each array before and after each run."""

import math

from model import Node, Type
from printing import device_text, indent, literal_value, scalar_literal


def host_constant(node, run):
    if node.op == "cast":
        return host_constant(node.args[0], run)
    if node.op == "variable":
        return str(run.extents[node.detail.removeprefix("n_")])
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


def run_text(case, run):
    lines = [f"data.layout = {run.layout}, data.edge_rarity = {run.edge_rarity};"]
    for name, stream in case.arguments().items():
        extents = [1, 1, 1, *(run.extents[axis] for axis in stream.axes)][-4:]
        shape = ", ".join(map(str, [len(stream.axes), *extents]))
        seed, type = case.seed * 256 + int(name[1:]), f"SK_{str(stream.type).upper()}"
        lines.append(f"sk_stream *{name} = make_data({seed}, {type}, {shape});")
    views, entry = case.call.detail
    words = [*(host_constant(node, run) for node in case.call.args), *map(host_view, views)]
    lines += [f"{entry.name}({', '.join(words)});", "write_results();"]
    return "{\n" + indent("\n".join(lines)) + "\n}\n"


def host_text(case):
    runs = indent("".join(run_text(case, run) for run in case.runs))
    return f"static void run@(void) {{\n{runs}}}\n"


def program(cases):
    texts = ((device_text(c) + host_text(c)).replace("@", str(i)) for i, c in enumerate(cases))
    main = f"""\
int main(int argc, char **argv) {{
    void (*const runs[])(void) = {{{", ".join(f"run{i}" for i in range(len(cases)))}}};
    open_results(argc, argv);
    for (int i = data.first_case; i < COUNT_OF(runs); i++) {{
        limit_time();
        runs[i]();
        mark_progress(i);
    }}
    return 0;
}}
"""
    return "\n".join(['#include "data.h"\n', *texts, main])
