"""Gradients against finite differences in double precision, and at the kinks against their rules."""

import re
from pathlib import Path

import harness
from package_case import HOME
from torch_case import OPTIONS, TestCase, sk, torch

kernels = sk.load(Path(__file__).with_name("gradcheck.sk"), options=OPTIONS)

# Of a, b and c, three vectors between -1 and 1; m and n are matrices, and `whole` and `e` results.
UNARY = """abs fabs sign saturate floor ceil trunc round rint nearbyint frac degrees radians normalize
    cbrt exp exp2 expm1 log1p sin cos tan asin acos atan sinh cosh tanh erf erfc erfinv lgamma tgamma
    asinh atanh sinpi cospi length""".split()
BINARY = (
    "min max fmin fmax copysign step cross reflect nextafter fmod hypot atan2 dot distance".split()
)
FORMULAS = [
    *(f"{name}(a)" for name in UNARY),
    *(f"{name}(a + 1)" for name in "sqrt rsqrt log log2 log10".split()),
    *(f"{name}(a, b)" for name in BINARY),
    *(f"{name}(a, b, c)" for name in "clamp fma lerp smoothstep".split()),
    *(f"{name}(9 * a)" for name in "lgamma sin cos tanh sinpi cospi frac erfc".split()),
    "acosh(a + 2)",
    "tgamma(4 * a)",
    "pow(a + 1, 3 * b)",
    "pow(a, 3) + pow(b, -2) + pow(2, c)",
    "refract(a, b, c.x)",
    "ldexp(a, int3(-2, 0, 3))",
    "frexp(9 * a, e) * e",
    "modf(9 * a, whole) + whole * b",
    "-a * b + c / a - (7 * a) % b",
    "a < b ? a * c : b",
    "a.zxx * double3(b.yz, c.x)",
    "any(isnan(a)) || any(isinf(b)) || !all(isfinite(c)) ? a : b * c",
    "mul(m, a) + mul(b, m) + mul(m, n)[1]",
    "transpose(m * 2 + n)[0]",
    "determinant(m)",
    "inverse(n)[2]",
]
# These compute in float, so they are held to the gradient of PyTorch's own function.
FAST = {
    "fast_rsqrt(a)": lambda a, b: a.rsqrt(),
    "fast_exp(a)": lambda a, b: a.exp(),
    "fast_log(a)": lambda a, b: a.log(),
    "fast_sin(a)": lambda a, b: a.sin(),
    "fast_cos(a)": lambda a, b: a.cos(),
    "fast_divide(a, b)": lambda a, b: a / b,
}
WITH_NO_DERIVATIVE = """popcount clz mulhi as_int as_uint as_float as_long as_ulong as_double indexof
    extent instance streamSize push assert printf streamSort""".split()


def cases(formulas):
    return "".join(f"    case {i}: y = {formula}; break;\n" for i, formula in enumerate(formulas))


BUILT_INS = f"""
kernel void built_in(int which, double3 a<>, double3 b<>, double3 c<>, out double3 y<>) {{
    double3x3 m = double3x3(a, b, c), n = double3x3(b + double3(4, 0, 0), c + double3(0, 4, 0), a + double3(0, 0, 4));
    double3 whole;
    int3 e;
    switch (which) {{\n{cases(FORMULAS)}}}
}}
kernel void fast_built_in(int which, float a<>, float b<>, out float y<>) {{
    switch (which) {{\n{cases(FAST)}}}
}}
"""


def reals(*shape, low=-0.95, high=0.95):
    return torch.empty(shape, dtype=torch.float64).uniform_(low, high).requires_grad_()


def integers(*shape, low, high):
    return torch.randint(low, high, shape, dtype=torch.int32)


def sampling(*shape):
    positions = reals(12, len(shape), low=-3, high=5).squeeze(1)
    return [positions, reals(*shape), reals(*shape), reals(*shape), reals(*shape, 2)]


ARGUMENTS = {
    "branches": lambda: [reals(24), reals(low=0.2, high=0.6)],
    "loops": lambda: [reals(4), reals(low=0.01, high=0.02), 300],
    "local_arrays": lambda: [reals(7), reals(5)],
    "edges": lambda: [reals(3, 4), reals(3, 4), reals(2, 3), reals(3, 4), reals(1, 2)],
    "strides": lambda: [reals(4, 5), reals(2, 3)],
    "product": lambda: [reals(3, 5), reals(5, 2)],
    "from_data": lambda: [torch.arange(-9, 12).int(), reals(4), reals(4), reals(4), reals(4)],
    "samples_1d": lambda: sampling(4),
    "samples_2d": lambda: sampling(3, 4),
    "samples_3d": lambda: sampling(2, 3, 2),
    "repetition": lambda: [reals(2, 3, 4), reals(4), reals(3, 1), reals(), reals(2, 3)],
    "scatters": lambda: [reals(3, 5, low=0.3), integers(3, 5, low=-1, high=5)],
    "over_rows": lambda: [reals(3, 4)],
    "plain_for": lambda: [reals(3, 7)],
    "reduce_for": lambda: [reals(3, 7)],
    "fast_for": lambda: [reals(3, 7)],
    "multiply": lambda: [reals(2, 3)],
    "compose": lambda: [reals(7, 2)],
    "reductions": lambda: [reals(4, 6)],
    "pyramid": lambda: [reals(5, 7), reals(low=0.8), 3],
    "running_sums": lambda: [reals(2, 7)],
    "views": lambda: [reals(3, 4)],
    "swaps": lambda: [reals(3, 4), reals(high=0.2, low=0.1), 11],
    "until_small": lambda: [reals(2, 3)],
}


class Gradcheck(TestCase):
    def check(self, function, *arguments):
        options = dict(atol=1e-6, rtol=1e-5, nondet_tol=1e-12)  # data subscripts use atomic sums
        self.assertTrue(torch.autograd.gradcheck(function, arguments, **options))

    def gradients(self, output, inputs):
        return [g.tolist() for g in torch.autograd.grad(output.sum(), inputs, retain_graph=True)]

    def test_built_ins(self):
        (HOME / "built_ins.sk").write_text(BUILT_INS)
        module = sk.load(HOME / "built_ins.sk", options=OPTIONS)
        for which, formula in enumerate(FORMULAS):
            with self.subTest(formula):
                self.check(module.built_in, which, reals(3, 3), reals(3, 3), reals(3, 3))
        for which, (formula, expected) in enumerate(FAST.items()):
            with self.subTest(formula):
                a, b = (reals(5, low=0.2).float() for _ in range(2))
                ours, theirs = module.fast_built_in(which, a, b), expected(a, b) + 0 * b
                found = [self.gradients(y, [a, b]) for y in (ours, theirs)]
                torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)

    def test_no_built_in_is_left_out(self):
        table = (harness.ROOT / "parser/builtins.c").read_text()
        names = set(re.findall(r'\{"(\w+)", BUILTIN_', table))
        used = set(re.findall(r"(\w+)\(", BUILT_INS + Path(kernels.__file__).read_text()))
        self.assertIn("atan2", names)
        self.assertEqual(names - used - set(WITH_NO_DERIVATIVE), set())

    def test_each_construct(self):
        for name, arguments in ARGUMENTS.items():
            with self.subTest(name):
                self.check(getattr(kernels, name), *arguments())

    def test_helpers_and_a_struct_of_tensors(self):
        def helpers(x, g, gain, offsets):
            return kernels.helpers(x, g, {"gain": gain, "steps": 3, "offset": offsets})

        self.check(helpers, reals(3), reals(3, 2), reals(low=1.5, high=2), reals(2, 2))

    def test_kinks_and_branches_not_taken(self):
        a, b = inputs = [
            torch.tensor([0.0, -2], dtype=torch.float64, requires_grad=True) for _ in "ab"
        ]
        ties, flat, guarded = kernels.kinks(a, b)
        first, second, neither = [[1, 1], [0, 0]], [[0, 0], [1, 1]], [[0, 0], [0, 0]]
        found = [self.gradients(ties[:, i], inputs) for i in range(4)]
        self.assertEqual(found, [first, first, second, [[0, -1], [0, 0]]])
        self.assertEqual(self.gradients(flat, inputs), neither)
        slope = 1 + (1 - torch.tensor(2, dtype=torch.float64).log().item()) / 4
        torch.testing.assert_close(self.gradients(guarded, inputs), [[0.0, 0.0], [1.0, slope]])

    def test_rounding_to_storage_passes_the_gradient(self):
        x = torch.tensor([0.1, 0.7], dtype=torch.float16, requires_grad=True)
        y, z = kernels.rounded(x)
        (y + z).sum().backward()
        self.assert_same(x.grad, torch.full_like(x, 5 / 3 + 2))

    def test_the_library(self):
        blas, image = sk.library("blas", options=OPTIONS), sk.library("image", options=OPTIONS)
        for routine, *arguments in [
            (blas.layer_norm, reals(2, 5), reals(5), reals(5), 1e-3),
            (blas.gemm, reals(), reals(2, 3), reals(3, 4), 0),
            (image.resize_image, reals(3, 4, 2), (5, 2)),
        ]:
            with self.subTest(routine=routine):
                self.check(routine, *arguments)
