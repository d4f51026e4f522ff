"""Prints a case's device code. An @ in a name stands for the case's place in its program."""

import math
import textwrap

import numpy as np
from model import Node, block, steps_in

LETTERS = "xyzw"
PARAMETER_FORMS = {
    "constant": "{type} {name}",
    "input": "{type} {name}<>",
    "resize": "{type} {name}<> : resize",
    "gather": "{type} {name}{brackets} : {rule}",
    "output": "out {type} {name}<>",
    "scatter": "out {type} {name}{brackets}",
    "vout": "vout [{rule}] {type} {name}<>",
}
COMBINATIONS = {
    "min": "a = min(a, v);",
    "max": "a = max(a, v);",
    "+": "a += v;",
    "^": "a = a ^ v;",
    "first": "a = a != 0 ? a : v;",
    "last": "a = v != 0 ? v : a;",
    "compose": "a.y = a.y * v.x + v.y; a.x *= v.x;",
}
ROW_HELPER = "template <typename T> kernel auto row@_at(T row[], int x) { return row[x]; }\n"
MIX = "static reduce void mix@_into(uint v<>, reduce uint a<>) { a = a * 3 + (v ^ a >> 3); }\n"


def indent(text):
    return textwrap.indent(text, "    ")


def swizzle(picks):
    return "." + "".join(LETTERS[i] for i in picks) if picks else ""


def subscripts(texts):
    return "".join(f"[{text}]" for text in texts)


def vector(scalar, texts):
    return f"{scalar}{len(texts)}({', '.join(texts)})" if len(texts) > 1 else texts[0]


def element_type(holder):
    return f"Box@_{holder.type}" if holder.is_boxed else holder.type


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
        if abs(value) >= 2**31:
            return f"({scalar}){value % 2**64:#x}ul"
        if scalar == "int":
            return f"({value})" if value < 0 else str(value)
        return f"({scalar}){value:d}"
    if not math.isfinite(value):
        name = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
        return f"({scalar}){name}"
    if scalar == "float" or np.float32(value).item() == value:
        return f"({scalar}){value!r}"
    return f"as_double({np.float64(value).view('u8'):#x}ul)"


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
            return detail.name + subscripts(args) + ".value" * detail.is_boxed
        case "row":
            return f"row@_at({detail.name}{subscripts(args[:-1])}, {args[-1]})"
        case "sample":
            return f"sample({detail.name}, {vector('float', args)})"
        case "element":
            return f"array[{args[0]}]"
        case "table":
            return f"{detail[0]}[{args[0]}]"
        case "function" | "inexact":
            text = f"{detail}({', '.join(args)})"
            return f"(({node.type}){text})" if detail in ("abs", "popcount", "clz") else text
        case "call":
            return f"{detail.name}({', '.join(args)})"


def view_text(view):
    name, rank = view.stream.name, len(view.stream.axes)
    extents = [f"extent({name}).{letter}" for letter in LETTERS[:rank]]
    if view.reshape:
        return f"{name}.reshape({(', ' if view.reshape == 'turned' else ' * ').join(extents)})"
    if not view.margin:
        return name
    lows = [f"min({start}, {n} - 1)" if start else "0" for start, n in zip(view.corner, extents)]
    highs = [f"{low} + max({n} - {view.margin}, 1)" for low, n in zip(lows, extents)]
    return f"{name}.domain({vector('int', lows)}, {vector('int', highs)})"


def stream_declaration(stream):
    known = {axis: f"extent(s0).{letter}" for axis, letter in zip("whd", LETTERS)}
    shape = ", ".join(known.get(axis, "0" if axis == "n" else "1") for axis in stream.axes)
    if stream.extents:
        shape = ", ".join(map(expression, stream.extents))
    elif stream.axes in ("hw", "dhw"):
        shape = "shapeof(s0)"
    text = f"{element_type(stream)} {stream.name}<{shape}>"
    if stream.span:
        ends = (f"{stream.type}((float){end!r})" for end in stream.span)
        return f"iter {text} = iter({', '.join(ends)});\n"
    return text + ";\n"


def step_text(node):
    views, callee = node.detail
    views, scalars = list(map(view_text, views)), list(map(expression, node.args))
    match node.op:
        case "launch":
            name, words = callee.name, scalars + views
        case "fold" if callee.kind == "scan":
            name, words = "streamScan", [callee.name, *views]
        case "fold":
            name, words = callee.name, views + scalars
        case _:
            name, words = f"stream{node.op.title()}", views[:: -1 if node.op == "copy" else 1]
    return f"{name}({', '.join(words)});\n"


def braced(node):
    return "{\n" + indent(statement(node)) + "}"


def loop_text(start, test, advance, body, style):
    """A `while` or a `do` advances ahead of its body, unless its style ends in _after."""
    if style == "break":
        leave = Node("if", None, (Node("unary", test.type, (test,), "!"), Node("break"), block()))
        body = block(leave, body)
    test = "" if style == "break" else expression(test)
    if style in ("for", "counted", "break"):
        start, advance = (statement(s).replace(";\n", ", ")[:-2] for s in (start, advance))
        return f"for ({start}; {test}; {advance}) {braced(body)}\n"
    body = braced(block(body, advance) if style.endswith("_after") else block(advance, body))
    form = "do {body} while ({test});\n" if style.startswith("do") else "while ({test}) {body}\n"
    return statement(start) + form.format(body=body, test=test)


def statement(node):
    args, detail = node.args, node.detail
    match node.op:
        case "block":
            return "".join(map(statement, args))
        case "assign" if detail[2] == "mix":
            return f"mix@_into({expression(args[0])}, {detail[0]});\n"
        case "assign" if detail[2] in ("min", "max"):
            return f"{detail[0]} = {detail[2]}({detail[0]}, {expression(args[0])});\n"
        case "assign":
            name, _, operator, picks = detail
            return f"{name}{swizzle(picks)} {operator}= {expression(args[0])};\n"
        case "store":
            return f"array[{expression(args[0])}] = {expression(args[1])};\n"
        case "scatter":
            *places, value = map(expression, args)
            return f"{detail[0].name}{subscripts(places)} {detail[1]}= {value};\n"
        case "push":
            return f"{detail} = {expression(args[0])};\npush({detail});\n"
        case "scope":
            used = {view.stream for step in steps_in(node) for view in step.detail.views}
            return "".join(stream_declaration(s) for s in detail if s in used) + statement(args[0])
        case "launch" | "fold" | "copy" | "swap" | "sort":
            return step_text(node)
        case "if":
            otherwise = f" else {braced(args[2])}" if args[2].args else ""
            return f"if ({expression(args[0])}) {braced(args[1])}{otherwise}\n"
        case "for":
            return loop_text(*args, detail)
        case "turns":
            k, first, bound, step, is_tree = detail
            test = f"{k} {'<' if step > 0 else '>'} {expression(bound)}"
            head = f"for (int {k} = {expression(first)}; {test}; {k} += {step})"
            return f"{'reduce ' * is_tree}{head} {braced(args[0])}\n"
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
        elif node.op in ("element", "store"):
            found["array"] = node.type or node.args[1].type, node.detail
    parameters = {p.variable for p in function.parameters}
    return {name: local for name, local in found.items() if name not in parameters}


def parameter(p):
    fields = {
        "name": p.name,
        "brackets": subscripts(p.stated or [""] * p.rank),
        "rule": p.rule or "",
    }
    return PARAMETER_FORMS[p.kind].format(type=element_type(p), **fields)


def fold_text(step):
    type, fold = step.views[0].stream.type, step.callee
    head = f"static reduce void {fold.name}({type} v<>, reduce {type} a<>)"
    return f"{head} {{ {COMBINATIONS[fold.operator]} }}\n"


def function_text(function, is_entry):
    kind = "pipeline" if function.is_pipeline else "kernel"
    head = f"{'static ' * (not is_entry)}{kind} {function.result or 'void'} {function.name}"
    lines = [
        f"{type} {name}{f'[{length}]' if length else ''};\n"
        for name, (type, length) in declarations(function).items()
        if "." not in name
    ]
    folds = [fold_text(step.detail) for step in steps_in(function.body) if step.op == "fold"]
    parameters = ", ".join(map(parameter, function.parameters))
    body = indent("".join(lines) + statement(function.body))
    tables = {
        f"const {node.type} {node.detail[0]}[] = {{{', '.join(map(expression, node.detail[1]))}}};\n": 0
        for node in function.body.walk()
        if node.op == "table"
    }
    over = f" : over({', '.join(map(expression, function.over))})" * bool(function.over)
    return "".join([*tables, *folds]) + f"{head}({parameters}){over} {{\n{body}}}\n"


def device_text(case):
    functions = case.functions()
    used = [v.stream for f in functions for step in steps_in(f.body) for v in step.detail.views]
    boxes = dict.fromkeys(
        f"typedef struct {{ char tag; {s.type} value; }} {element_type(s)};\n"
        for s in used
        if s.is_boxed
    )
    text = "".join([*boxes, *(function_text(f, f is functions[-1]) for f in functions)])
    return ROW_HELPER * ("row@_at" in text) + MIX * ("mix@_into" in text) + text
