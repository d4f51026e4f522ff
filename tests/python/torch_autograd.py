"""How calls are recorded: constants, results, shapes, transforms, and what is refused."""

import contextlib
import gc
import io
import os
import runpy
import weakref
from pathlib import Path

import harness
import numpy as np
from package_case import HOME
from torch_case import OPTIONS, TestCase, needs_operators, sk, torch

kernels = sk.load(Path(__file__).with_name("operators.sk"), options=OPTIONS)

UNDIFFERENTIABLE = """
pipeline void sorted(float x<>, out float y<>) {
    y = x;
    streamSort(y);
}
kernel void last_wins(float x<>, int at<>, out float y[]) { y[at] = x; }
"""


def needy(*values):
    return torch.tensor(values, dtype=torch.float32, requires_grad=True)


def gradients(output, *inputs):
    return [gradient.tolist() for gradient in torch.autograd.grad(output.sum(), inputs)]


def load(name, text):
    (HOME / name).write_text(text)
    return sk.load(HOME / name, options=OPTIONS)


class Recording(TestCase):
    def test_streams_and_constants_of_any_rank(self):
        a, x, y = needy([2]), needy(1, 2, 3), needy(5)
        self.assertEqual(gradients(kernels.saxpy(a, x, y[0]), a, x, y), [[[6]], [2, 2, 2], [3]])
        self.assertEqual(gradients(kernels.saxpy(a, x, x), x), [[3, 3, 3]])
        self.assertEqual(gradients(kernels.saxpy(a, x[:0], x[:0]), a, x), [[[0]], [0, 0, 0]])

    def test_a_vector_may_be_a_tensor_or_hold_them_or_be_filled_by_one(self):
        v, by, weights = needy([1, 2], [3, 4]), needy(5, 6), torch.tensor([1, 10])
        for constant, expected in [(by, [2, 20]), ((7, by[0]), [20, 0]), (by[1], [0, 22])]:
            self.assertEqual(gradients(kernels.shift(v, constant) * weights, by), [expected])

    def test_a_struct_may_hold_tensors(self):
        scale, x = needy(3), needy(1, 2)
        y = kernels.adjust(x, {"step": np.int32([0, 1]), "scale": scale})
        self.assertEqual((y.dtype, y.tolist()), (torch.float16, [4, 7]))
        self.assertEqual(gradients(y, scale, x), [[3], [3, 3]])
        self.assert_refused("'s': missing field 'step'", kernels.adjust, x, {"scale": 1})
        self.assert_refused("'s': expected 2 values", kernels.adjust, x, (1, 2, 3))

    def test_complex_numbers(self):
        z = torch.tensor([1 + 2j], requires_grad=True)
        moved = kernels.shift(z.conj(), (2, 6))
        self.assertEqual(moved.tolist(), [3 + 4j])
        torch.testing.assert_close(gradients(moved.abs(), z), [[0.6 - 0.8j]], rtol=1e-6, atol=0)

    def test_a_reduced_value_is_a_tensor_only_when_recorded(self):
        x = needy(1, 2)
        twice, summary, first = kernels.split(x)
        self.assertEqual([summary["top"], summary["both"].tolist(), first], [6, [2, 1], 7])
        self.assertEqual(gradients(summary["top"] * 3 + twice[0], x), [[8, 6]])
        self.assertEqual(gradients(kernels.add(x) ** 2, x), [[6, 6]])
        with torch.no_grad():
            self.assertIs(type(kernels.add(x)), float)

    def test_a_reduction_to_a_shape(self):
        x = needy([1, 2], [3, 4])
        self.assertEqual(gradients(kernels.add(x, (2, 1)) ** 2, x), [[[6, 6], [14, 14]]])

    def test_an_iterator_keeps_the_shape_of_the_forward_call(self):
        g = needy([1, 2, 3], [4, 5, 6])
        self.assertEqual(gradients(kernels.look(g, None, (1, 2)), g), [[[1, 1, 0], [0, 0, 0]]])
        self.assertEqual(
            gradients(kernels.look(g, ((0, 1), (4, 2)), (1, 2)), g), [[[0, 0, 0], [1, 0, 1]]]
        )

    def test_numpy_arrays_are_copied_and_tensors_are_watched(self):
        a, array, tensor = needy(2), np.float32([1, 2]), torch.ones(2)
        first, second = kernels.saxpy(a, array, array), kernels.saxpy(a, tensor, tensor)
        array[:] = tensor[:] = 0
        self.assertEqual(gradients(first, a), [[3]])
        self.assertRaisesRegex(RuntimeError, "modified by an inplace", gradients, second, a)

    def test_a_result_may_be_changed_in_place(self):
        x = needy(1, -2)
        self.assertEqual(gradients(kernels.saxpy(2, x, x).relu_(), x), [[3, 0]])

    def test_tensors_are_freed_without_the_collector(self):
        self.addCleanup(gc.enable)
        gc.disable()
        a, x = needy(2), needy(1, 2)
        y = kernels.saxpy(a, x, x)
        y.sum().backward()
        watched = [weakref.ref(tensor) for tensor in (a, x, y, x.grad)]
        del a, x, y
        self.assertEqual([reference() for reference in watched], [None] * 4)

    def test_templates(self):
        x = needy([1, 2]).double()
        self.assertEqual(gradients(kernels.square(x), x), [[[2, 4]]])
        self.assertEqual(gradients(kernels.square["double2"](x), x), [[[2, 4]]])

    @needs_operators
    def test_functional_transforms(self):
        x, total = torch.tensor([[1.0, 2], [3, 4]]), lambda x: kernels.add(kernels.square(x))
        self.assert_same(torch.func.grad(total)(x), 2 * x)
        self.assert_same(torch.func.vmap(total, 1)(x), x.square().sum(0))
        self.assert_same(torch.func.vmap(torch.func.grad(total))(x), 2 * x)
        self.assert_same(torch.func.jacrev(kernels.square)(x[1]), (2 * x[1]).diag())
        self.assert_same(
            torch.func.vmap(lambda a: kernels.saxpy(a, x, x))(x[0]), torch.stack([2 * x, 3 * x])
        )
        self.assert_refused("'y': torch.func", torch.func.vmap(kernels.add_to), x, x.clone())
        self.assert_same(torch.func.functionalize(kernels.square)(x), x * x)
        self.assert_refused("no tangent", torch.func.hessian(total), x)
        self.assert_refused("dual tensor", torch.func.jvp, kernels.square, (x,), (x,))

    def test_the_example_recovers_the_lens(self):
        main, printed = runpy.run_path(harness.EXAMPLES / "fit_lens.py")["main"], io.StringIO()
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(HOME)
        with contextlib.redirect_stdout(printed):
            main(67)
        self.assertRegex(printed.getvalue(), r"step 400: k = -0\.(19|20)\d+,  0\.0[45]")
        self.assertEqual((HOME / "fit_lens.pgm").read_bytes()[:10], b"P5\n134 67\n")

    def test_a_second_derivative_is_refused_only_when_it_is_taken(self):
        x = needy(1, 2)
        (first,) = torch.autograd.grad(kernels.square(x).sum(), x, create_graph=True)
        self.assertEqual(first.tolist(), [2, 4])
        self.assertRaisesRegex(sk.Error, "square.*second derivative", gradients, first + x, x)

    def test_what_has_no_gradient_is_refused_at_its_line(self):
        module, x = load("refused.sk", UNDIFFERENTIABLE), needy(2, 1)
        for place, y in [
            ("refused.sk:4", module.sorted(x)),
            ("refused.sk:6", module.last_wins(x, torch.zeros(2, dtype=torch.int32))),
            ("operators.sk:10", kernels.keep(x, 2)),
        ]:
            self.assertRaisesRegex(sk.CompileError, place, gradients, y, x)

    def test_a_source_that_changed_gives_no_gradient_for_its_old_code(self):
        source, x = "kernel void f(float x<>, out float y<>) { y = %d * x; }", needy(1)
        old, new = load("changing.sk", source % 2), load("changing.sk", source % 3)
        self.assertRaisesRegex(sk.Error, "changing.sk has changed", gradients, old.f(x), x)
        self.assertEqual(gradients(new.f(x), x), [[3]])

    def test_a_changed_include_is_noticed_without_the_cache(self):
        (HOME / "including.sk").write_text(
            '#include "by.h"\nkernel void f(float x<>, out float y<>) { y = BY * x; }'
        )
        x, modules = needy(1), []
        for factor in [2, 3]:
            (HOME / "by.h").write_text(f"#define BY {factor}")
            modules.append(sk.load(HOME / "including.sk", options=["-O0", "-g"]))
        self.assertRaisesRegex(sk.Error, "has changed", gradients, modules[0].f(x), x)
        self.assertEqual(gradients(modules[1].f(x), x), [[3]])
