"""Turns calls on NumPy arrays into one SK host program, so that a library is compiled only once."""

import dataclasses
import os

import harness
import numpy as np
from harness.execution import QUICK_POCL

# Optimising every routine adds minutes of compiling, so SK_TEST_OPTIMISED=1 asks for that.
LEVEL = [] if os.environ.get("SK_TEST_OPTIMISED") == "1" else ["-O0"]

QUICK_CC = harness.QUICK_CC

# Routines of many kernels compile slowly even so; only that setting tries all their forms.
IS_THOROUGH = not LEVEL

SCALARS = {
    "float32": "float",
    "float64": "double",
    "int32": "int",
    "uint32": "uint",
    "uint8": "fixed",
    "uint16": "ushort",
    "float16": "half",
}

PROLOGUE = """
#include <stdio.h>
static FILE *inputs, *outputs;
static char bytes[1 << 23];
static void load(sk_stream *stream, size_t size) {
    if (fread(bytes, 1, size, inputs) == size) sk_stream_read(stream, bytes);
}
static void save(sk_stream *stream, size_t size) {
    sk_stream_write(stream, bytes);
    fwrite(bytes, 1, size, outputs);
}
int main(void) {
    inputs = fopen("inputs", "rb");
    outputs = fopen("outputs", "wb");
"""


@dataclasses.dataclass
class Variable:
    name: str
    data: np.ndarray


class Program:
    """Arrays become streams. In images, a third axis holds the channels."""

    def __init__(self, library, device_code=""):
        self.lines = [f"#include <{library}>", device_code, PROLOGUE]
        self.inputs = []
        self.checks = []
        self.latest_call = ""
        self.has_images = library == "image.sk"

    def stream(self, data, element=None):
        if data.dtype == np.complex64:
            element, shape = "float2", data.shape
        elif element or (self.has_images and data.ndim == 3):
            element, shape = (
                element or f"{SCALARS[data.dtype.name]}{data.shape[2]}",
                data.shape[:-1],
            )
        else:
            element, shape = SCALARS[data.dtype.name], data.shape
        name = f"v{len(self.lines)}"
        extents = ", ".join(map(str, shape))
        self.lines.append(f"{element} {name}<{extents}>;")
        self.lines.append(f"load({name}, {data.nbytes});")
        self.inputs.append(data.tobytes())
        return Variable(name, data)

    def scalar(self, dtype):
        name = f"v{len(self.lines)}"
        self.lines.append(f"{SCALARS[np.dtype(dtype).name]} {name} = 77;")
        return Variable(name, np.zeros((), dtype))

    def call(self, entry, *arguments):
        arguments = [self.stream(a) if isinstance(a, np.ndarray) else a for a in arguments]
        words = [a.name if isinstance(a, Variable) else str(a) for a in arguments]
        self.lines.append(f"{entry}({', '.join(words)});")
        described = [a.data.shape if isinstance(a, Variable) else a for a in arguments]
        self.latest_call = f"{entry}{described}"

    def expect(self, variable, expected, tolerance=0, select=lambda values: values):
        """The variable, as it is now, must be within `tolerance` of `expected`."""
        if variable.data.ndim:
            self.lines.append(f"save({variable.name}, {variable.data.nbytes});")
        else:
            self.lines.append(f"fwrite(&{variable.name}, {variable.data.nbytes}, 1, outputs);")
        self.checks.append((self.latest_call, variable.data, expected, tolerance, select))

    def gives(self, entry, arguments, dtype, expected, tolerance=0):
        """Calls an entry with one more argument for its result, which starts out as rubbish."""
        shape = np.shape(expected)
        result = self.stream(np.full(shape, 77, dtype)) if shape else self.scalar(dtype)
        self.call(entry, *arguments, result)
        self.expect(result, expected, tolerance)


class LibraryTest(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(1)

    def build(self, program):
        self.write("test.sk", "\n".join([*program.lines, "return fclose(outputs); }\n"]))
        self.write("inputs", b"".join(program.inputs))
        self.skc("build", "-Werror", *LEVEL, "test.sk", "-o", "test", env=QUICK_CC)

    def verify(self, program, backends=None):
        self.build(program)
        for backend in backends or harness.backends():
            self.command("./test", backend=backend, env=QUICK_POCL if LEVEL else {})
            with open(self.folder / "outputs", "rb") as outputs:
                for call, like, expected, tolerance, select in program.checks:
                    actual = np.frombuffer(outputs.read(like.nbytes), like.dtype)
                    with self.subTest(call, backend=backend):
                        actual = select(actual.reshape(like.shape))
                        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)

    def verify_refusal(self, program, message):
        self.build(program)
        self.assertIn(message, self.command("./test", status=1, backend="cpu").stderr)
