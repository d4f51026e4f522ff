"""Prints cases as one SK program, whose main writes each array before and after each run.

An @ in a name stands for the case's place in the program.
"""

import math
import textwrap

import numpy as np
from model import INT, Node, Type

LETTERS = "xyzw"


def indent(text):
    return textwrap.indent(text, "    ")


def swizzle(picks):
    return "." + "".join(LETTERS[i] for i in picks) if picks else ""


def literal_value(node):
    """The one component's value; integers wrap."""
    with np.errstate(all="ignore"):
        source = (
            np.array([node.detail]) if node.type.is_float else np.array([node.detail % 2**64], "u8")
        )
        return source.astype(node.type.dtype)


def scalar_literal(node):
    """A cast keeps a float literal from turning into a double beside one."""
    value, scalar = literal_value(node)[0].item(), node.type.scalar
    if not node.type.is_float:
        if abs(value) < 2**31:
            return (
                f"({value})"
                if scalar == "int" and value < 0
                else str(value)
                if scalar == "int"
                else f"({scalar}){value}"
            )
        return f"({scalar}){value % 2**64:#x}ul"
    if math.isfinite(value):
        return (
            f"({scalar}){value!r}"
            if scalar == "float" or np.float32(value).item() == value
            else f"as_double({np.float64(value).view('u8'):#x}ul)"
        )
    return f"({scalar})" + (
        "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    )


def expression(node):
    args, detail = [expression(arg) for arg in node.args], node.detail
    match node.op:
        case "literal":
            text = scalar_literal(node)
            return text if node.type.width == 1 else f"{node.type}({text})"
        case "variable":
            return detail
        case "position":
            return f"instance().{LETTERS[detail]}"
        case "extent":
            return f"extent({detail[0]}).{LETTERS[detail[1]]}"
        case "binary" | "compare" | "logical":
            return f"({args[0]} {detail} {args[1]})"
        case "unary":
            return f"({detail}{args[0]})"
        case "select":
            return f"({node.type})({args[0]} ? {args[1]} : {args[2]})"
        case "cast":
            return f"(({node.type}){args[0]})"
        case "bits":  # min() drops a NaN, whose bits are not promised
            source = node.args[0].type
            safe = f"min({args[0]}, ({source})INFINITY)" if source.is_float else args[0]
            return f"as_{node.type.scalar}({safe})"
        case "construct":
            return f"{node.type}({', '.join(args)})"
        case "swizzle":
            return f"({args[0]}){swizzle(detail)}"
        case "gather":
            return detail + "".join(f"[{arg}]" for arg in args)
        case "element":
            return f"array[{args[0]}]"
        case "function" | "inexact":
            text = f"{detail}({', '.join(args)})"
            return f"(({node.type}){text})" if detail in ("abs", "popcount", "clz") else text
        case "call":
            return f"{detail.name}({', '.join(args)})"


def braced(node):
    return "{\n" + indent(statement(node)) + "}"


def statement(node):
    args, detail = node.args, node.detail
    match node.op:
        case "block":
            return "".join(map(statement, args))
        case "assign":
            name, _, operator, picks = detail
            return f"{name}{swizzle(picks)} {operator}= {expression(args[0])};\n"
        case "store":
            return f"array[{expression(args[0])}] = {expression(args[1])};\n"
        case "if":
            otherwise = f" else {braced(args[2])}" if args[2].args else ""
            return f"if ({expression(args[0])}) {braced(args[1])}{otherwise}\n"
        case "for":
            index, step = detail
            header = f"{index} = {expression(args[0])}; {index} < {expression(args[1])}; {index} += {step}"
            return f"for ({header}) {braced(args[2])}\n"
        case "switch":
            arms = zip(["case 0", "default", "case 2"], args[1:], detail)
            text = "".join(
                f"{label}: {braced(arm)}{'' if falls else ' break;'}\n"
                for label, arm, falls in arms
            )
            return f"switch ({expression(args[0])}) {{\n{text}}}\n"
        case _:
            return " ".join([node.op, *map(expression, args)]) + ";\n"


def declarations(function):
    """The type and array length of each local; all start at zero, at the top of the body."""
    found = {}
    for node in function.body.walk():
        if node.op == "variable":
            found[node.detail] = node.type, 0
        elif node.op == "assign":
            found[node.detail[0]] = node.detail[1], 0
        elif node.op == "for":
            found[node.detail[0]] = INT, 0
        elif node.op in ("element", "store"):
            found["array"] = node.type or node.args[1].type, node.detail
    parameters = {p.name for p in function.parameters}
    return {name: local for name, local in found.items() if name not in parameters}


def parameter(case, p):
    if p.kind == "gather":
        return f"{p.type} {p.name}{'[]' * len(case.streams[p.source].axes)} : {p.edge}"
    forms = {
        "constant": "{} {}",
        "input": "{} {}<>",
        "resize": "{} {}<> : resize",
        "output": "out {} {}<>",
    }
    return forms[p.kind].format(p.type, p.name)


def function_text(case, function):
    helpers = {n.detail.name: n.detail for n in function.body.walk() if n.op == "call"}
    head = f"{'static ' * case.is_pipeline}kernel {function.result or 'void'} {function.name}"
    lines = [
        f"{type} {name}{f'[{length}]' if length else ''};\n"
        for name, (type, length) in declarations(function).items()
    ]
    parameters = ", ".join(parameter(case, p) for p in function.parameters)
    text = f"{head}({parameters}) {{\n{indent(''.join(lines) + statement(function.body))}}}\n"
    return "".join(function_text(case, helper) for helper in helpers.values()) + text


def pipeline_text(case):
    name, arguments, fold = "case@", case.arguments(), case.fold
    written = "folded" if fold else case.kernels[-1].parameters[-1].source
    whole = next(
        n
        for n, s in arguments.items()
        if s.axes == case.streams[case.kernels[0].parameters[-1].source].axes
    )
    lines = [
        f"{s.type} {n}<shapeof({whole})>;" for n, s in case.used_streams().items() if s.is_temporary
    ]
    for kernel in case.kernels:
        words = [
            expression(p.source) if p.kind == "constant" else p.source for p in kernel.parameters
        ]
        lines.append(f"{kernel.name}({', '.join(words)});")
    text = ""
    if fold:
        type = case.streams["folded"].type
        step = f"{fold.operator}(a, v)" if fold.operator.isalpha() else f"a {fold.operator} v"
        text = f"reduce void {name}_fold({type} v<>, reduce {type} a<>) {{ a = {step}; }}\n"
        call = f"streamScan({name}_fold, " if fold.kind == "scan" else f"{name}_fold("
        lines.append(f"{call}{fold.source}, folded);")
    parameters = ", ".join(f"{'out ' * (n == written)}{s.type} {n}<>" for n, s in arguments.items())
    return f"{text}pipeline void {name}({parameters}) {{\n" + indent("\n".join(lines)) + "\n}\n"


def host_constant(node):
    if node.type.is_float and math.isfinite(node.detail):
        text = literal_value(node)[0].item().hex()
    else:
        text = scalar_literal(Node("literal", Type(node.type.scalar), (), node.detail))
    return (
        text
        if node.type.width == 1
        else f"sk_make_{node.type}({', '.join([text] * node.type.width)})"
    )


def host_text(case):
    lines, kernel = [], case.kernels[0]
    for name, stream in case.arguments().items():
        extents = ", ".join(stream.axes.rjust(3, "1"))
        seed = case.seed * 64 + list(case.streams).index(name)
        lines.append(
            f"sk_stream *{name} = make_data({seed}, SK_{str(stream.type).upper()}, {len(stream.axes)}, {extents});"
        )
    if case.is_pipeline:
        lines.append(f"case@({', '.join(case.arguments())});")
    else:
        words = [
            host_constant(p.source) if p.kind == "constant" else p.source for p in kernel.parameters
        ]
        lines.append(f"{kernel.name}({', '.join(words)});")
    body = "\n".join(
        [f'begin_case("case {case.seed}", layout, d, h, w);', *lines, "write_results();"]
    )
    return f"static void run@(Layout layout, int d, int h, int w, int k) {{\n{indent(body)}\n}}\n"


def device_text(case):
    kernels = "".join(function_text(case, kernel) for kernel in case.kernels)
    return kernels + (pipeline_text(case) if case.is_pipeline else "")


def program(cases):
    calls = [
        f"run{i}({run.layout}, {', '.join(str(run.extents[axis]) for axis in 'dhwk')});\n"
        for i, case in enumerate(cases)
        for run in case.runs
    ]
    return "\n".join(
        [
            '#include "data.h"\n',
            *(
                (device_text(case) + host_text(case)).replace("@", str(i))
                for i, case in enumerate(cases)
            ),
            "int main(int argc, char **argv) {\n    open_results(argc, argv);",
            indent("".join(calls)) + "    return 0;\n}\n",
        ]
    )
