"""<blas.sk> against NumPy in double precision."""

import numpy as np
from calls import LibraryTest, Program


class Cases:
    def setUp(self):
        super().setUp()
        self.program = Program("blas.sk")
        self.epsilon = float(np.finfo(self.dtype).eps)

    def values(self, *shape):
        return self.random.uniform(-1, 1, shape).astype(self.dtype)

    def updates(self, routine, arguments, before, expected, terms=1):
        stream = self.program.stream(before)
        self.program.call(self.prefix + routine, *arguments, stream)
        self.program.expect(stream, expected, 8 * (terms + 1) * self.epsilon)

    def gives(self, entry, arguments, expected, error=0):
        self.program.gives(entry, arguments, self.dtype, expected, error * self.epsilon)

    def add_vector_routines(self):
        for n in (0, 1, 33, 5001):
            x, y = self.values(n), self.values(n)
            wide = x.astype(float)
            self.updates("axpy", [1.5, x], y, 1.5 * wide + y)
            self.updates("scal", [-3], x, -3 * wide)
            self.gives(f"{self.prefix}dot", [x, y], wide @ y, n)
            self.gives(f"{self.prefix}asum", [x], abs(wide).sum(), 4 * n)
            limits = np.finfo(self.dtype)
            for scale in (1.0, 2.0 ** (limits.maxexp - 8), 2.0 ** (limits.minexp + 30)):
                norm = np.linalg.norm(wide) * scale
                self.gives(f"{self.prefix}nrm2", [x * self.dtype(scale)], norm, 8 * norm)
            ties = np.round(x * 5)
            first = abs(ties).argmax() if n else -1
            self.program.gives(f"i{self.prefix}amax", [ties], np.int32, first)
        for name, reference in (("sum", np.sum), ("min", np.min), ("max", np.max)):
            self.gives(f"{name}_{self.element}", [ties], reference(ties))

    def add_matrix_routines(self):
        for m, k, n in ((1, 1, 1), (5, 0, 3), (0, 4, 2), (37, 19, 50), (260, 33, 131)):
            a, b, c = self.values(m, k), self.values(k, n), self.values(m, n)
            wide, x, y = a.astype(float), self.values(k), self.values(m)
            self.updates("gemv", [2, a, x, 0.5], y, 2 * wide @ x + 0.5 * y, k)
            self.updates("gemv_t", [2, a, y, 0], x * np.nan, 2 * wide.T @ y, m)
            self.updates("ger", [2, y, x], a, wide + 2 * np.outer(y.astype(float), x))
            self.gives(f"{self.prefix}transpose", [a], a.T)
            for suffix, pair in (
                ("", (a, b)),
                ("_nt", (a, b.T)),
                ("_tn", (a.T, b)),
                ("_tt", (a.T, b.T)),
            ):
                self.updates(f"gemm{suffix}", [2, *pair, 0.5], c, 2 * wide @ b + 0.5 * c, k)
            self.updates("gemm", [1, a, b, 0], c * np.nan, wide @ b, k)
        for count, m, k, n in ((50, 8, 8, 8), (3, 5, 7, 2), (0, 2, 2, 2)):
            a, b, c = self.values(count, m, k), self.values(count, k, n), self.values(count, m, n)
            self.updates("gemm_batched", [2, a, b, -1], c, 2 * a.astype(float) @ b - c, k)

    def add_zero_alphas(self):
        """What an alpha of 0 multiplies does not count, whatever it holds."""
        y, c = self.values(3), self.values(3, 3)
        for rubbish in (np.nan, np.inf):
            x, a = np.full(3, rubbish, self.dtype), np.full((3, 3), rubbish, self.dtype)
            self.updates("axpy", [0, x], y, y)
            self.updates("scal", [0], x, np.zeros(3))
            self.updates("ger", [0, x, x], c, c)
            for suffix in ("", "_t"):
                self.updates(f"gemv{suffix}", [0, a, x, 2], y, 2 * y)
            for suffix in ("", "_nt", "_tn", "_tt"):
                self.updates(f"gemm{suffix}", [0, a, a, 2], c, 2 * c)
            self.updates("gemm_batched", [0, a[None], a[None], 0], a[None], np.zeros((1, 3, 3)))

    def solutions(self, matrices, b, good):
        x = np.full(b.shape, np.nan)
        x[good] = np.linalg.solve(matrices[good].astype(float), b[good][..., None])[..., 0]
        return x

    def add_cholesky(self, kind, count, order, width):
        """System 1, if there is one, stops being positive definite in its last row."""
        rows, columns = np.indices((order, order))
        lower = self.values(count, order, order) * (columns <= rows) * (rows - columns < width)
        full = (lower + lower.swapaxes(1, 2) + 2 * (order + 1) * np.eye(order)).astype(self.dtype)
        full[1:2, -1, -1] = -1
        good = np.arange(count) != 1

        def stored(matrices):
            if kind == "po":
                return np.tril(matrices)
            row, distance = np.indices((order, width))
            return matrices[:, row, row - distance] * (distance <= row)

        a, info = (
            self.program.stream(stored(full)),
            self.program.stream(np.full(count, 9, np.int32)),
        )
        self.program.call(f"{self.prefix}{kind}trf_batched", a, info)
        self.program.expect(info, np.where(good, 0, order))
        factors = stored(np.linalg.cholesky(full[good].astype(float)))
        self.program.expect(a, factors, 32 * self.epsilon, lambda values: values[good])
        b = self.values(count, order)
        self.updates(f"{kind}trs_batched", [info, a], b, self.solutions(full, b, good))

    def add_lu(self, count, order):
        """Each matrix is a shuffled product of factors that pivoting must find again."""
        lower = np.tril(self.values(count, order, order), -1) / 4
        upper = np.triu(self.values(count, order, order)) + 4 * np.eye(order)
        shuffle = self.random.random((count, order)).argsort(axis=1)
        full = np.empty_like(lower)
        full[np.arange(count)[:, None], shuffle] = (lower + np.eye(order)) @ upper
        full[1:2, :, -1] = 0
        good = np.arange(count) != 1

        a, info = self.program.stream(full), self.program.stream(np.full(count, 9, np.int32))
        permutation = self.program.stream(np.zeros((count, order), np.int32))
        self.program.call(f"{self.prefix}getrf_batched", a, permutation, info)
        self.program.expect(info, np.where(good, 0, order))
        self.program.expect(permutation, shuffle)
        self.program.expect(
            a, (lower + upper)[good], 64 * self.epsilon, lambda values: values[good]
        )
        b = self.values(count, order)
        self.updates("getrs_batched", [info, a, permutation, b], b, self.solutions(full, b, good))

    def test_routines(self):
        self.add_vector_routines()
        self.add_matrix_routines()
        self.add_zero_alphas()
        for count, order, width in ((0, 3, 2), (2, 1, 1), (70, 9, 3)):
            self.add_cholesky("po", count, order, order)
            self.add_cholesky("pb", count, order, width)
            self.add_lu(count, order)
        self.verify(self.program)


class Float(Cases, LibraryTest):
    prefix, element, dtype = "s", "float", np.float32


class Double(Cases, LibraryTest):
    prefix, element, dtype = "d", "double", np.float64


class Others(LibraryTest):
    def test_fast_products(self):
        """Small whole numbers, whose sums are exact in any order."""
        program = Program("blas.sk")
        a, b, c = (self.random.integers(-2, 3, shape) for shape in ((5, 9), (9, 7), (5, 7)))
        encodings = {
            "fast_": (None, np.float64),
            "h": (None, np.float16),
            "b": ("bfloat16", lambda v: (np.float32(v).view("u4") >> 16).astype("u2")),
        }
        forms = {"": (a, b), "_nt": (a, b.T), "_tn": (a.T, b), "_tt": (a.T, b.T)}
        forms["_batched"] = a[None], b[None]
        for prefix, (element, encode) in encodings.items():
            for suffix, pair in list(forms.items())[: 5 if prefix == "h" else 1]:
                before = c[None] if suffix == "_batched" else c
                x, y, z = (
                    program.stream(encode(v)[..., None] if element else encode(v), element)
                    for v in (*pair, before)
                )
                program.call(f"{prefix}gemm{suffix}", 2, x, y, -3, z)
                program.expect(z, encode(2 * a @ b - 3 * before).reshape(z.data.shape))
        self.verify(program)

    def test_integer_reductions(self):
        program = Program("blas.sk")
        for element, dtype in (("int", np.int32), ("uint", np.uint32)):
            x = self.random.integers(-1000, 1000, 777).astype(dtype)
            for name, expected in (("sum", x.sum(dtype=dtype)), ("min", x.min()), ("max", x.max())):
                program.gives(f"{name}_{element}", [x], dtype, expected)
        self.verify(program)

    def test_shapes_that_do_not_fit_are_refused(self):
        program = Program("blas.sk")
        program.call("saxpy", 1, np.zeros(3, np.float32), np.zeros(4, np.float32))
        self.verify_refusal(program, "saxpy")
