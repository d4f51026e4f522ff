"""Short ways to write integer arithmetic, tests and loops. A Python int stands for its literal."""

from dataclasses import replace

from model import BOOL, INT, Node, block, literal
from random_code import assign, binary


def number(value):
    return value if isinstance(value, Node) else literal(INT, value)


def known(value):
    """The Python int, if it is an int literal."""
    node = number(value)
    return node.detail if node.op == "literal" and node.type == INT else None


def plus(a, b):
    if None not in (known(a), known(b)):
        return number(known(a) + known(b))
    if 0 in (known(a), known(b)):
        return number(b if known(a) == 0 else a)
    return binary("+", number(a), number(b))


def minus(a, b):
    if known(b) is not None and (known(a) is not None or known(b) <= 0):
        return plus(a, -known(b))
    return binary("-", number(a), number(b))


def times(a, b):
    if None not in (known(a), known(b)) or 0 in (known(a), known(b)):
        return number((known(a) or 0) * (known(b) or 0))
    if 1 in (known(a), known(b)):
        return number(b if known(a) == 1 else a)
    return binary("*", number(a), number(b))


def over(a, b):
    return number(a) if known(b) == 1 else binary("/", number(a), number(b))


def modulo(a, b):
    return binary("%", number(a), number(b))


def apply(name, *arguments):
    nodes = tuple(map(number, arguments))
    return Node("function", nodes[0].type, nodes, name)


def compare(a, operator, b):
    return Node("compare", BOOL, (number(a), number(b)), operator)


def negated(condition):
    return Node("unary", BOOL, (condition,), "!")


def all_of(first, *others):
    return all_of(Node("logical", BOOL, (first, others[0]), "&&"), *others[1:]) if others else first


def select(condition, a, b):
    return Node("select", number(a).type, (condition, number(a), number(b)))


def when(condition, *statements, otherwise=()):
    return Node("if", None, (condition, block(*statements), block(*otherwise)))


def loop(start, test, advance, body, style="for"):
    """`start`, `advance` and `body` are lists of statements."""
    return Node("for", None, (block(*start), test, block(*advance), block(*body)), style)


def counted(index, first, end, body):
    """The plain loop, which respelling.py may write in another way."""
    start, advance = assign(index, number(first)), assign(index, number(1), "+")
    return Node("for", None, (start, compare(index, "<", end), advance, block(*body)), "counted")


def substitute(node, old, new):
    if node == old:
        return new
    return (
        replace(node, args=tuple(substitute(a, old, new) for a in node.args)) if node.args else node
    )
