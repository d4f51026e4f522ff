"""<fft.sk> against NumPy."""

import numpy as np
from calls import IS_THOROUGH, LibraryTest, Program

ARITHMETIC = """
kernel void arithmetic(float2 a<>, float2 b<>, out float2 result<>) {
    switch (instance().y) {
    case 0: result = complex_multiply(a, b); break;
    case 1: result = complex_divide(a * 1e30, b * 1e30); break;
    case 2: result = complex_conjugate(a); break;
    case 3: result = float2(complex_abs(a), complex_arg(a)); break;
    case 4: result = complex_polar(a.x, a.y); break;
    case 5: result = complex_exp(a); break;
    }
}
kernel void quotient(float2 a<>, float2 b<>, out float2 result<>) { result = complex_divide(a, b); }
kernel void exponential(float2 a<>, out float2 result<>) { result = complex_exp(a); }
kernel void polar(float2 a<>, out float2 result<>) { result = complex_polar(a.x, a.y); }
"""
INF, NAN = np.inf, np.nan
# Each row has the real and imaginary parts of the arguments, then of the result.
QUOTIENTS = [
    (2e38, 2e38, 2, 2, 1e38, 0),
    (3e38, 3e38, 3e38, -3e38, 0, 1),
    (2**-149, 2**-148, 0, 2**-149, 2, -1),
    (2**-100, 0, 2**40, 0, 2**-140, 0),
    (3e38, 0, 1e-30, 0, INF, 0),
    (1, 1, INF, 0, 0, 0),
    (3e38, 3e38, NAN, -INF, 0, 0),
    (INF, 1, 0, 2, 0, -INF),
    (1, -1, 0, 0, INF, -INF),
    (0, 0, 0, 0, NAN, NAN),
    (INF, 0, INF, 0, NAN, NAN),
    (NAN, 1, 1, 1, NAN, NAN),
]
EXPONENTIALS = [
    (89, 0, INF, 0),
    (89, 0.8, 3.1279433e38, 3.2206511e38),
    (180, 2**-140, INF, 1.0685808e36),
    (1000, 2, -INF, INF),
    (INF, 0, INF, 0),
    (INF, INF, INF, NAN),
    (-INF, NAN, 0, 0),
    (NAN, 0, NAN, 0),
    (1, INF, NAN, NAN),
]


class Fourier(LibraryTest):
    def values(self, *shape):
        return (self.random.normal(size=shape) + 1j * self.random.normal(size=shape)).astype("F")

    def add_transform(self, program, name, shape):
        x = self.values(*shape)
        expected = getattr(np.fft, name)(x.astype(complex)) if x.size else x
        program.gives(name, [x], "F", expected, 1e-6 * abs(expected).max(initial=0))

    def add_real_transforms(self, program, suffix, shape):
        """The inverses get spectra with no symmetry, whose surplus parts NumPy ignores."""

        def add(name, x, dtype, expected):
            program.gives(name, [x], dtype, expected, 1e-6 * abs(expected).max())

        x = self.random.normal(size=shape).astype("f")
        forward, inverse = (getattr(np.fft, name + suffix) for name in ("rfft", "irfft"))
        add(f"rfft{suffix}", x, "F", forward(x.astype(float)))
        z = self.values(*shape)
        if shape[-1] > 1 and (IS_THOROUGH or not suffix):
            add(f"irfft{suffix}", z, "f", inverse(z.astype(complex)))
        for n in (shape[-1], 2 * shape[-1] + 3) if IS_THOROUGH or suffix else ():
            size = {"s": (shape[-2], n), "axes": (-2, -1)} if suffix else {"n": n}
            add(f"irfft{suffix}_to", z, "f", inverse(z.astype(complex), **size))

    def add_other_lengths(self, program):
        for n in (*range(3, 41), 49, 74, 127, 243, 961, 1000, 1009):
            self.add_transform(program, "fft", (2, n))
        for n in (2401, 4099, 44100, 65537, 3**12) if IS_THOROUGH else (4375,):
            self.add_transform(program, "fft", (n,))
        for shape in ((0, 6), (15,), (37,), (2, 3, 2, 210), (2, 1, 2, 101)):
            self.add_transform(program, "ifft", shape)
        for shape in ((1, 6), (6, 1), (12, 8), (37, 20), (20, 37), (2, 2, 3, 41), (2, 2, 600, 3)):
            self.add_transform(program, "fft2", shape)
            self.add_transform(program, "ifft2", shape)
        for length in (6, 60, 37):
            stream = program.stream(self.values(2, length))
            program.call("fft", stream, stream)
            program.expect(stream, np.fft.fft(stream.data), 1e-4)

    def add_extremes(self, program, kernel, rows):
        *arguments, expected = np.float32(rows).reshape(len(rows), -1, 2).swapaxes(0, 1)
        result = program.stream(np.ones_like(expected), "float2")
        program.call(kernel, *(program.stream(a, "float2") for a in arguments), result)
        size = abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(axis=1, keepdims=True)
        size = np.where(size > 0, size, 1).astype(float)
        program.expect(result, expected / size, 5e-7, lambda values: values / size)

    def test_transforms(self):
        program = Program("fft.sk", ARITHMETIC)
        for bits in (*range(14), 17):
            self.add_transform(program, "fft", (3, 2**bits))
        for shape in ((0,), (0, 8), (1,), (64,), (2, 3, 5, 512)):
            self.add_transform(program, "ifft", shape)
        for shape in ((1, 1), (1, 32), (32, 1), (8, 4), (3, 64, 512), (1024, 16)):
            self.add_transform(program, "fft2", shape)
            self.add_transform(program, "ifft2", shape)
        for length in (16, 64, 1024):
            stream = program.stream(self.values(2, length))
            program.call("fft", stream, stream)
            program.expect(stream, np.fft.fft(stream.data), 1e-4)
        whole, view = program.stream(self.values(9, 70)), ".domain(int2(3, 1), int2(67, 9))"
        program.call("fft2", whole.name + view, whole.name + view)
        expected = whole.data.copy()
        expected[1:, 3:67] = np.fft.fft2(expected[1:, 3:67])
        program.expect(whole, expected, 1e-4)

        whole, view = program.stream(self.values(2, 8200)), ".domain(int2(8, 0), int2(8200, 2))"
        program.call("fft", whole.name + view, whole.name + view)
        expected = whole.data.copy()
        expected[:, 8:] = np.fft.fft(expected[:, 8:])
        program.expect(whole, expected, 5e-4)
        self.add_transform(program, "fft2", (2**19, 2) if IS_THOROUGH else (2**19, 1))

        self.add_other_lengths(program)
        a, b = self.values(50), self.values(50) + 5
        polar = a.real * np.exp(1j * a.imag)
        expected = [a * b, a / b, a.conj(), abs(a) + 1j * np.angle(a), polar, np.exp(a)]
        program.gives("arithmetic", [a, b], "F", np.array(expected), 1e-5)
        self.add_extremes(program, "quotient", QUOTIENTS)
        self.add_extremes(program, "exponential", EXPONENTIALS)
        self.add_extremes(program, "polar", [(INF, 0, INF, 0), (INF, 2, -INF, INF)])
        self.verify(program)

    def test_real_transforms(self):
        program = Program("fft.sk")
        for shape in ((1,), (2,), (3,), (2, 64), (2, 3, 2, 30), (2, 45), (74,), (2, 101)):
            self.add_real_transforms(program, "", shape)
        for shape in ((1, 1), (4, 2), (8, 16), (2, 5, 12), (6, 9), (37, 6)):
            self.add_real_transforms(program, "2", shape)
        self.verify(program, None if IS_THOROUGH else ["cpu"])
