"""Plain calls on tensors, and what PyTorch would get wrong about one that it cannot see."""

import warnings
from pathlib import Path

from torch_case import OPTIONS, TestCase, sk, torch

from torch.autograd import forward_ad  # isort: skip
from torch.utils._python_dispatch import BaseTorchDispatchMode  # isort: skip

kernels = sk.load(Path(__file__).with_name("kernels.sk"), options=OPTIONS)


def doubled(x):
    return kernels.saxpy(1, x, x)


class Wrapper(torch.Tensor):
    """Has no storage, like a DTensor."""

    __torch_dispatch__ = classmethod(lambda *_, **__: NotImplemented)


class Doubling(torch.autograd.Function):
    forward = staticmethod(lambda _, x: doubled(x))
    backward = jvp = staticmethod(lambda _, change: doubled(change.contiguous()))


class Tensors(TestCase):
    def test_outputs_are_tensors(self):
        self.assertTrue(torch.equal(doubled(torch.ones(2, 3)), torch.full((2, 3), 2.0)))
        counts = kernels.tally(torch.tensor([2, 2], dtype=torch.int32), 3)
        self.assertEqual((counts.dtype, counts.tolist()), (torch.int32, [0, 0, 2]))
        self.assertEqual(kernels.shift(torch.tensor([1j]), torch.tensor([1, 0])).tolist(), [1 + 1j])
        self.assertEqual(doubled(torch.ones(0, 3)).shape, (0, 3))

    def test_overwriting_a_saved_tensor_fails_the_backward_pass(self):
        for write in [
            lambda x: kernels.saxpy(1, x, x, x),
            lambda x: kernels.saxpy(1, x[1:], x[1:], x.detach()[1:]),
            lambda x: kernels.shift(torch.ones(2, 2), 0, x.view(2, 2).T),
            lambda x: kernels.split(x, 1, first=x[:1]),
        ]:
            weights, x = torch.ones(4, requires_grad=True), torch.ones(4)
            loss = (weights * x).sum()
            write(x)
            self.assertRaisesRegex(RuntimeError, "modified by an inplace", loss.backward)

    def test_inputs_and_refused_calls_keep_their_version(self):
        x = torch.ones(3)
        doubled(x)
        self.assert_refused("'y'", kernels.saxpy, 1, x, torch.ones(2), x)
        self.assertEqual(x._version, 0)

    def test_a_write_is_refused_only_while_gradients_are_recorded(self):
        parameter, x = torch.nn.Parameter(torch.ones(2)), torch.ones(2)
        for name, *arguments in [
            ("x", 1, parameter, x, x),
            ("a", parameter[0], x, x, x),
            ("result", 1, x, x, parameter),
        ]:
            self.assert_refused(
                f"'{name}': it requires a gradient.*'result'", kernels.saxpy, *arguments
            )
        self.assert_refused("'result': .* not a tensor", kernels.saxpy, 1, parameter, x, x.numpy())
        self.assertEqual([x.tolist(), parameter.tolist()], [[1, 1]] * 2)
        with torch.no_grad():
            kernels.saxpy(parameter[0], parameter, x, parameter)
        with torch.inference_mode():
            kernels.saxpy(1, parameter, x, result := torch.empty(2))
        self.assertEqual(result.tolist(), [3, 3])

    def test_a_function_supplies_its_own_gradients(self):
        x = torch.ones(2, requires_grad=True)
        Doubling.apply(x).sum().backward()
        self.assertEqual(x.grad.tolist(), [2, 2])
        with forward_ad.dual_level():
            y = Doubling.apply(forward_ad.make_dual(torch.ones(2), torch.ones(2)))
            self.assertEqual(forward_ad.unpack_dual(y).tangent.tolist(), [2, 2])

    def test_dual_tensors_are_refused(self):
        x = torch.ones(3)
        with forward_ad.dual_level(), torch.no_grad():
            dual = forward_ad.make_dual(torch.ones(3), torch.ones(3))
            self.assert_refused("'x': it is a dual tensor", doubled, dual[1:])
            self.assert_refused("'result': it is a dual tensor", kernels.saxpy, 1, x, x, dual)
            self.assert_refused("'a': it is a dual tensor", kernels.saxpy, dual[0], x, x)
            self.assertEqual(doubled(x).tolist(), [2, 2, 2])
            with torch.enable_grad():
                needy = torch.ones(3, requires_grad=True)
                self.assert_refused("'y': it is a dual tensor", kernels.saxpy, 1, needy, dual)

    def test_only_the_old_tracer_is_refused(self):
        x = torch.ones(3)
        if hasattr(torch.jit, "trace"):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.assert_refused("is tracing", torch.jit.trace, doubled, x)
        with BaseTorchDispatchMode():
            self.assertEqual(doubled(x).tolist(), [2, 2, 2])

    def test_tensors_without_their_storage_are_refused(self):
        for offset in [0, 1]:
            wrapper = torch.Tensor._make_wrapper_subclass(Wrapper, (3,), (1,), offset)
            self.assert_refused("'x': it has no storage", doubled, wrapper)
        for size in [0, 2]:
            view = torch.ones(4)[1:]
            getattr(view, "untyped_storage", view.storage)().resize_(size)
            self.assert_refused("'x': .* storage", doubled, view)
        self.assert_refused("'x': it has no storage", doubled, torch.ones(3).to_sparse())
        self.assert_refused("lazy view", kernels.shift, torch.tensor([1j]).conj(), 0)
        self.assert_refused("lazy view", doubled, torch.tensor([1j]).conj().imag)
