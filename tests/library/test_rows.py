"""The routines of <blas.sk> that take each row by itself, against NumPy in double precision."""

import numpy as np
from calls import IS_THOROUGH, LibraryTest, Program

INF, NAN = np.inf, np.nan


class Rows(LibraryTest):
    def add_softmax(self, program, x, tolerance):
        shifted = x.astype(float) - x.max(-1, keepdims=True)
        logarithm = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
        program.gives("softmax", [x], x.dtype, np.exp(logarithm), tolerance)
        if x.dtype == "f":
            largest = abs(logarithm[np.isfinite(logarithm)]).max()
            program.gives("log_softmax", [x], x.dtype, logarithm, tolerance * largest)

    def add_layer_norm(self, program, x, tolerance):
        weight, bias = self.random.random((2, x.shape[-1])).astype(x.dtype)
        centred = x - x.mean(-1, float, keepdims=True)
        expected = centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5) * weight + bias
        program.gives("layer_norm", [x, weight, bias, 1e-5], x.dtype, expected, tolerance)

    def test_rows(self):
        program = Program("blas.sk")
        for shape in ((1,), (7,), (5, 1), (3, 3), (2, 3, 4, 33), (2, 1100)):
            x = self.random.normal(size=shape).astype("f")
            self.add_softmax(program, 3 * x + 1000, 5e-7)
            self.add_layer_norm(program, x, 2e-6)
            ties = x.round()
            program.gives("argmax", [ties], "i", np.atleast_1d(ties.argmax(-1)))
        self.add_softmax(program, np.float32([[0, -INF, 1], [0, -200, -400]]), 5e-7)
        self.add_layer_norm(program, self.random.normal(1000, size=(3, 64)).astype("f"), 2e-4)

        odd = np.float32([[1, INF, NAN, NAN], [-INF] * 4, [NAN] * 4, [-1, -0.0, 0, -1]])
        program.gives("argmax", [odd], "i", odd.argmax(-1))
        empty = np.zeros((2, 0), "f")
        program.gives("argmax", [empty], "i", [-1, -1])
        program.gives("softmax", [empty], "f", empty)
        if IS_THOROUGH:
            self.add_softmax(program, self.random.normal(size=(3, 50)).astype("e"), 2.5e-4)
            self.add_softmax(program, self.random.normal(size=(3, 50)), 1e-15)
            program.gives("argmax", [np.int32([[2**30, 2**30 + 1], [-5, -7]])], "i", [1, 0])
        self.verify(program, None if IS_THOROUGH else ["cpu"])
