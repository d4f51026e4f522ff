"""The language's arithmetic on NumPy arrays, written from its definition and not from skc."""

import ctypes
import ctypes.util

import numpy as np

_fma = ctypes.CDLL(ctypes.util.find_library("m")).fma
_fma.restype, _fma.argtypes = ctypes.c_double, [ctypes.c_double] * 3


def fma(a, b, c):
    if a.dtype == np.float64:
        return np.frompyfunc(_fma, 3, 1)(a, b, c).astype("f8")
    # The product is exact in double. Rounding the sum to odd makes the second rounding harmless.
    product, c = a.astype("f8") * b, c.astype("f8")
    total = product + c
    part = total - product
    error = (product - (total - part)) + (c - part)
    is_even = (total.view("i8") & 1) == 0
    inexact = np.isfinite(total) & (error != 0)
    return np.where(inexact & is_even, np.nextafter(total, error * np.inf), total).astype("f4")


def convert(value, dtype):
    if value.dtype.kind != "f" or dtype.kind not in "iu":
        return value.astype(dtype)
    limits, value = np.iinfo(dtype), value.astype("f8")
    inside = np.where((value > limits.min) & (value < limits.max), value, 0).astype(dtype)
    inside[value >= limits.max], inside[value <= limits.min] = limits.max, limits.min
    return inside


def load(stored, type):
    if "fixed" in type.scalar:
        return stored / np.float32(np.iinfo(type.dtype).max)
    return stored.astype(type.loaded.dtype)


def store(value, type):
    if "fixed" in type.scalar:  # the product is exact
        value = np.rint(saturate(value).astype("f8") * np.iinfo(type.dtype).max)
    return value.astype(type.dtype)


def divide(a, b):
    if a.dtype.kind == "f":
        return a / b
    return np.where(b == 0, 0, (a - remainder(a, b)) // np.where(b == 0, 1, b)).astype(a.dtype)


def remainder(a, b):
    is_trivial = (b == 0) | (b == -1) if a.dtype.kind == "i" else b == 0
    return np.fmod(a, np.where(is_trivial, 1, b).astype(a.dtype))


def shift(operator):
    return lambda a, count: operator(a, count.astype(a.dtype) & a.dtype.type(8 * a.itemsize - 1))


def minimum(a, b):
    return np.where((a < b) | (b != b) | (a == b) & np.signbit(a), a, b)


def maximum(a, b):
    return np.where((a > b) | (b != b) | (a == b) & np.signbit(b), a, b)


def clamp(value, low, high):
    return minimum(maximum(value, low), high)


def saturate(value):
    return clamp(value, np.zeros_like(value), np.ones_like(value))


def round_away(value):
    whole = np.trunc(value)
    return np.copysign(abs(whole) + (abs(value - whole) >= 0.5), value)


def dot(a, b):
    """Of two products the right one is fused, so the sum starts from the first."""
    total = a[:, :1] * b[:, :1]
    for i in range(1, a.shape[1]):
        total = fma(a[:, i : i + 1], b[:, i : i + 1], total)
    return total


def lerp(a, b, t):
    return fma(t, b - a, a)


def smoothstep(a, b, x):
    t = saturate((x - a) / (b - a))
    return t * t * fma(np.full_like(t, -2), t, np.full_like(t, 3))


def on_integers(function):
    """Applies function(bits, values...) to Python's unbounded integers."""

    def apply(*arrays):
        bits = 8 * arrays[0].itemsize
        each = np.frompyfunc(lambda *values: function(bits, *values) % 2**bits, len(arrays), 1)
        return each(*arrays).astype("u8").astype(arrays[0].dtype)

    return apply


OPERATORS = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": divide, "%": remainder,
    "&": np.bitwise_and, "|": np.bitwise_or, "^": np.bitwise_xor,
    "<<": shift(np.left_shift), ">>": shift(np.right_shift),
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "==": np.equal, "!=": np.not_equal, "&&": np.logical_and, "||": np.logical_or,
}  # fmt: skip
UNARY = {"-": np.negative, "~": np.invert, "!": np.logical_not}
FUNCTIONS = {
    "abs": np.abs, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint,
    "round": round_away, "sqrt": np.sqrt, "saturate": saturate, "min": minimum, "max": maximum,
    "fmod": np.fmod, "fma": fma, "clamp": clamp, "dot": dot,
    "isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite,
    "frac": lambda x: x - np.floor(x),
    "lerp": lerp, "smoothstep": smoothstep,
    "sign": lambda x: (x > 0).astype(x.dtype) - (x < 0),
    "step": lambda edge, x: (x >= edge).astype(x.dtype),
    "distance": lambda a, b: np.sqrt(dot(a - b, a - b)),
    "any": lambda v: v.any(1, keepdims=True),
    "all": lambda v: v.all(1, keepdims=True),
    "popcount": on_integers(lambda bits, v: (v % 2**bits).bit_count()),
    "clz": on_integers(lambda bits, v: bits - (v % 2**bits).bit_length()),
    "mulhi": on_integers(lambda bits, a, b: a * b >> bits),
}  # fmt: skip
# What reductions and scans do. The last three do not commute.
COMBINATIONS = {
    "min": minimum, "max": maximum, "+": np.add, "^": np.bitwise_xor,
    "first": lambda a, v: np.where(a != 0, a, v),
    "last": lambda a, v: np.where(v != 0, v, a),
    "compose": lambda a, v: np.stack([a[..., 0] * v[..., 0], a[..., 1] * v[..., 0] + v[..., 1]], -1),
}  # fmt: skip
