"""Entries as custom operators: opcheck, torch.compile, make_fx and torch.export."""

import copy
import io
import pickle
import warnings
from pathlib import Path

import numpy as np
from torch_case import OPTIONS, TestCase, needs_operators, sk, torch

from torch.fx.experimental.proxy_tensor import make_fx  # isort: skip

SOURCE = Path(__file__).with_name("operators.sk")
kernels = sk.load(SOURCE, options=OPTIONS)


def written(x):
    y = x * 2
    kernels.add_to(x, y)
    kernels.saxpy(2, y, x, y)
    kernels.add_to(y[0], y[1])
    return y + 1


def into_the_argument(x):
    kernels.add_to(x[0] + 1, x[1])


CALLS = {
    "left out": lambda x: kernels.saxpy(2.5, x, y=x.T.contiguous().T),
    "passed in": written,
    "into the argument": into_the_argument,
    "complex": lambda x: kernels.shift(torch.complex(x, -x), (1, x[0, 0])),
    "struct": lambda x: kernels.adjust(x, {"step": (1, x.shape[0]), "scale": 2.0}),
    "shape and iterator": lambda x: kernels.look(x, None, (2, x.shape[1] + 1)),
    "stated shape": lambda x: kernels.halve(x),
    "shape from a macro": lambda x: kernels.repeat(x[0]),
    "shape from data": lambda x: kernels.tally((3 * x).int(), (x > 0.1).sum()),
    "filter": lambda x: kernels.keep(x, 0.5) * 2,
    "reduced to a stream": lambda x: kernels.add(x, (x.shape[0], 1)),
    "template": lambda x: kernels.square(x.double()),
    "named instance": lambda x: kernels.square["float2"](x[:, :2]),
}


def compiled(function, backend="aot_eager", fullgraph=True, **options):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=fullgraph, **options)


def operators_in(graph):
    names = [str(node.target) for node in graph.graph.nodes]
    return [name.split(".")[1].rpartition("_")[0] for name in names if name.startswith("sk.")]


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(1.5))
        self.saxpy, self.square, self.kernels = kernels.saxpy, kernels.square, kernels

    def forward(self, x):
        return self.kernels.add(self.saxpy(self.gain, self.square(x), x))


@needs_operators
class Graphs(TestCase):
    def assert_agrees(self, traced, function, shape=(3, 4)):
        ours = torch.rand(shape)
        theirs = ours.clone()
        self.assert_same(traced(ours), function(theirs))
        self.assert_same(ours, theirs)

    def test_opcheck(self):
        x, needy = torch.rand(3, 4), torch.rand(3, 4, requires_grad=True)
        for routine, *arguments in [
            (kernels.saxpy, torch.tensor(2.0, requires_grad=True), needy, x[0]),
            (kernels.saxpy, 2, x, x[0], torch.empty(4, 3).T),
            (kernels.add, needy),
            (kernels.halve, needy),
            (kernels.repeat, torch.tensor(1.0)),
            (kernels.look, needy, (0, 2), (5, 2)),
            (kernels.keep, x, 0.5),
            (kernels.split, x),
            (kernels.split, x, torch.empty(3, 4)),
            (kernels.positive, x),
        ]:
            with self.subTest(routine=routine):
                outcomes = torch.library.opcheck(*sk.operator(routine, *arguments))
                self.assertEqual(set(outcomes.values()), {"SUCCESS"})

    def test_compile_makes_one_graph(self):
        reduced = lambda x: (kernels.saxpy(kernels.add(x), x, x), kernels.split(x))
        for name, function in {**CALLS, "reduced": reduced, "entry": kernels.halve}.items():
            with self.subTest(name):
                self.assert_agrees(compiled(function), function)

    def test_make_fx_records_the_calls(self):
        for name, function in CALLS.items():
            for mode in ["real", "symbolic"]:
                with self.subTest(name, mode=mode):
                    graph = make_fx(function, tracing_mode=mode)(torch.rand(3, 4))
                    self.assert_agrees(graph, function)
        graph = make_fx(written)(torch.rand(3, 4))
        self.assertEqual(operators_in(graph), ["add_to", "saxpy", "add_to"])
        self.assertEqual(make_fx(lambda x: kernels.add(x))(torch.ones(2))(torch.ones(3)), 3)

    def test_one_graph_serves_every_size_unless_a_macro_hides_a_shape(self):
        from torch._dynamo import testing

        counted = lambda x: kernels.tally(x.int(), x.shape[1]) + kernels.halve(x).sum()
        for function, graphs in [(counted, 1), (CALLS["shape from a macro"], 3)]:
            counter = testing.CompileCounterWithBackend("aot_eager")
            traced = compiled(lambda x, f=function: f(x).cumsum(0), counter, dynamic=True)
            for shape in [(3, 4), (5, 7), (6, 10)]:
                self.assert_agrees(traced, lambda x, f=function: f(x).cumsum(0), shape)
            self.assertEqual(counter.frame_count, graphs)

    def test_a_changing_constant_is_compiled_only_once_more(self):
        call, x = compiled(lambda a, x: kernels.saxpy(a, x, x)), torch.ones(2, requires_grad=True)
        for turn, a in enumerate([0.5, 1.5, 2.5, 3.5]):
            with torch.compiler.set_stance("fail_on_recompile" if turn > 1 else "default"):
                self.assertEqual(torch.autograd.grad(call(a, x)[0], x)[0].tolist(), [1 + a, 0])

    def test_templates_and_libraries_are_first_used_while_compiling(self):
        fresh = sk.load(SOURCE, options=OPTIONS)
        softmax = lambda x: sk.library("blas", options=OPTIONS).softmax(fresh.square(x))
        x = torch.rand(3, 4)
        torch.testing.assert_close(compiled(softmax)(x), x.square().softmax(1))

    def test_another_entry_gets_another_graph(self):
        call, x = compiled(lambda entry, x: entry(x)), torch.rand(3, 4)
        for entry in [kernels.halve, kernels.add_to, kernels.square, kernels.square["float4"]]:
            self.assert_same(call(entry, x), entry(x))

    def test_a_call_with_no_output_is_kept(self):
        checked = compiled(lambda x: (kernels.positive(x), x + 1)[1])
        self.assertRaisesRegex(sk.Error, "operators.sk:11", checked, -torch.ones(2))

    def test_a_faulty_argument_is_named(self):
        call = compiled(lambda x: kernels.saxpy(1, x, x.double()))
        self.assert_refused("'y': its dtype is float64", call, torch.ones(2))

    def test_what_no_graph_can_hold_runs_between_graphs(self):
        mixed = lambda x: kernels.saxpy(np.float32(2), x + 1, np.ones(4, "f4")) + 1
        records = lambda x: torch.from_numpy(kernels.describe(x + 1)["top"].copy())
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            for function in [mixed, records, lambda x: x / kernels.add(x)]:
                self.assert_agrees(compiled(function, fullgraph=False), function)
        self.assert_refused("'y': .* stream of structs", make_fx(records), torch.ones(2))

    def test_meta_tensors_give_shapes(self):
        halved = kernels.halve(torch.empty(3, 7, device="meta"))
        self.assertEqual((halved.shape, halved.is_meta), ((3, 4), True))

    def test_a_layer_is_copied_saved_compiled_and_exported(self):
        layer, file = Layer(), io.BytesIO()
        torch.save(layer, file)
        file.seek(0)
        loaded = torch.load(file, weights_only=False)
        exported = torch.export.export(Layer(), (torch.ones(2),)).module()
        for clone in [
            copy.deepcopy(layer),
            pickle.loads(pickle.dumps(layer)),
            compiled(loaded),
            exported,
        ]:
            x = torch.tensor([1.0, 2.0], requires_grad=True)
            total = clone(x)
            total.backward()
            self.assertEqual((total, clone.gain.grad, x.grad.tolist()), (10.5, 5, [4, 7]))

    def test_inductor(self):
        def chain(x, scratch):
            kernels.add_to(scratch, scratch)
            return kernels.halve(kernels.saxpy(2, x, scratch))

        x, scratch = torch.tensor([[1.0, 2, 3]], requires_grad=True), torch.ones(1, 3)
        y = compiled(chain, "inductor")(x, scratch)
        y.backward(torch.tensor([[1.0, 3]]))
        self.assertEqual(
            [t.tolist() for t in (y, x.grad, scratch)], [[[4, 8]], [[2, 0, 6]], [[2] * 3]]
        )
