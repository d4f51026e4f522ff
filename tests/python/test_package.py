"""The Python package, installed from its wheel: calls, exceptions and the cache."""

import concurrent.futures
import copy
import ctypes
import importlib.util
import os
import pickle
import pydoc
import struct
import sys
import unittest
from pathlib import Path
from unittest import mock

import harness
import numpy as np
from package_case import sk

HERE = Path(__file__).parent
X = np.arange(12, dtype="f4").reshape(3, 4)


class OnlyDLPack:
    def __init__(self, array):
        self.__array = array

    def __dlpack__(self, **options):
        return self.__array.__dlpack__(**options)


class Unversioned:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self):
        return self.array.__dlpack__()


class Immutable(Unversioned):
    """As much of a JAX array as the package sees."""

    __module__ = "jaxlib.xla_extension"
    device = "there"
    dtype = property(lambda self: self.array.dtype)

    def __array_namespace__(self):
        return mock.Mock(asarray=lambda array, device: Immutable(array))


class Copying(Unversioned):
    """Puts a versioned header, with the flag IS_COPIED, before the DLTensor."""

    def __dlpack__(self, max_version):
        name, python = b"dltensor_versioned", ctypes.pythonapi
        python.PyCapsule_GetPointer.restype = ctypes.c_void_p
        python.PyCapsule_New.restype = ctypes.py_object
        plain = self.array.__dlpack__()
        tensor = python.PyCapsule_GetPointer(ctypes.py_object(plain), b"dltensor")
        header = struct.pack("IIQQQ", 1, 0, 0, 0, 2)
        self.kept = plain, name, ctypes.create_string_buffer(header + ctypes.string_at(tensor, 48))
        return python.PyCapsule_New(self.kept[2], name, None)


class Calls(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.kernels = sk.load(HERE / "kernels.sk")

    def setUp(self):
        sk.use_device("cpu")

    def test_views_are_used_where_they_lie(self):
        for backend in harness.backends():
            sk.use_device(backend)
            self.assertEqual(sk.device()[0], backend)
            whole = np.zeros((4, 6), "f4")
            self.kernels.saxpy(2, X.T, result=whole[:, ::2], y=X.T[::-1])
            np.testing.assert_array_equal(whole[:, ::2], 2 * X.T + X.T[::-1])
            self.assertFalse(whole[:, 1::2].any())

    def test_dlpack_vectors_and_iterators(self):
        moved = np.zeros((3, 2), "f4")
        self.kernels.shift(OnlyDLPack(X.copy()[:, 1:3]), (10, 20), OnlyDLPack(moved))
        np.testing.assert_array_equal(moved, X[:, 1:3] + [10, 20])
        grid = np.zeros((1, 2, 2), "f4")
        self.kernels.ramp(y=grid)
        self.assertEqual(grid.tolist(), [[[0, 0], [1, 0]]])
        self.kernels.ramp((-1, (1, 3)), grid)
        self.assertEqual(grid.tolist(), [[[-1, -1], [0, -1]]])

    def test_results_are_returned(self):
        self.assertEqual(self.kernels.add(X), 66)
        rows, running = np.zeros((3, 1), "f4"), np.zeros_like(X)
        self.kernels.add(X, rows)
        self.kernels.running_sum(X, running)
        self.assertEqual(rows.ravel().tolist(), [6, 22, 38])
        np.testing.assert_array_equal(running, X.cumsum(1))
        self.assertEqual(self.kernels.keep(X, 2.5).tolist(), [0, 1, 2])

    def test_outputs_that_are_left_out_are_returned(self):
        k = self.kernels
        for backend in harness.backends():
            sk.use_device(backend)
            np.testing.assert_array_equal(k.saxpy(2, X, X[::-1]), 2 * X + X[::-1], strict=True)
            for _ in range(2):  # the second gets the memory of the first
                self.assertEqual(k.tally(np.int32([1, 3, 1]), 5).tolist(), [0, 2, 0, 1, 0])
            for results in [k.split(X, 1), k.split(by=1, x=X)]:
                self.assertEqual([np.sum(result) for result in results], [132, 132, 0])
                self.assertEqual([np.shape(result) for result in results], [X.shape, (), (1,)])
        twice = np.zeros_like(X)
        total, first = k.split(X, twice, 2)
        self.assertEqual((total, first.tolist(), twice.sum()), (198, [0], 198))
        self.assertEqual(k.saxpy(1, X[:0], X[:0]).shape, (0, 4))
        self.assertEqual(k.ramp((0, (2, 1), (1, 2))).tolist(), [[[0, 0], [1, 0]]])
        self.assertEqual(k.shift(np.complex64([1j]), (1, 0)).tolist(), [1 + 1j])
        self.assertEqual(k.saxpy(1, Immutable(X), X).array.tolist(), (2 * X).tolist())

    def test_an_output_may_be_given_as_a_shape(self):
        k = self.kernels
        self.assertEqual(k.add(X, (3, 1)).tolist(), [[6], [22], [38]])
        self.assertEqual(k.saxpy(2, X[:1, :2], X[:1, :1], result=(2, 2)).tolist(), [[0, 2]] * 2)
        self.assertEqual(k.ramp(y=(1, 2)).tolist(), [[[0, 0], [1, 0]]])
        for message, shape in [("1 to 4 extents", ()), ("out of range", (-1,)), ("float", (1.5,))]:
            self.assertRaisesRegex(sk.ArgumentError, f"'y': .*{message}", k.churn, 1, shape)
        self.assertRaisesRegex(sk.ArgumentError, "declared", k.tally, np.int32([1]), 5, (4,))

    def test_components_may_have_any_stride(self):
        planar = np.arange(24, dtype="f4").reshape(2, 3, 4).transpose(1, 2, 0)
        for backend in harness.backends():
            sk.use_device(backend)
            a, b = np.zeros((3, 4, 2), "f4"), np.ones((2, 3, 4), "f4").transpose(1, 2, 0)
            self.kernels.both(planar, a[..., ::-1], b)
            np.testing.assert_array_equal(a, planar[..., ::-1])
            np.testing.assert_array_equal(b, planar + 1)
            self.kernels.shift(a[..., ::-1], (0, 1), a)
            np.testing.assert_array_equal(a, planar + [0, 1])

    def test_an_unversioned_capsule_is_written(self):
        out = np.zeros_like(X)
        self.kernels.saxpy(1, X, X, Unversioned(out))
        np.testing.assert_array_equal(out, 2 * X)

    def test_entries_and_modules_are_pickled_and_copied(self):
        for clone in [lambda it: pickle.loads(pickle.dumps(it)), copy.copy, copy.deepcopy]:
            self.assertEqual(clone(self.kernels).add(X), 66)
            self.assertEqual(clone(self.kernels.add)(X), 66)

    def test_help_shows_signatures_and_comments(self):
        for subject in [self.kernels, self.kernels.tally]:
            text = pydoc.render_doc(subject, renderer=pydoc.plaintext)
            self.assertRegex(text, r"tally\(int x<>, .*\)\s+Counts how often each value occurs")

    def test_signal_handlers_run_during_a_call(self):
        for backend in harness.backends():
            script = HERE / "interrupted.py"
            result = harness.run(sys.executable, script, env={"SK_BACKEND": backend}, timeout=120)
            self.assertEqual(result.stdout, "interrupted\n" * 2)

    def test_pytorch_is_not_imported(self):
        call = f"sk.load({str(HERE / 'kernels.sk')!r}).add(numpy.ones(2, 'f4'))"
        script = f"import numpy, sk, sys; {call}; print('torch' in sys.modules)"
        self.assertEqual(
            harness.run(sys.executable, "-c", script, env={"SK_BACKEND": "cpu"}).stdout, "False\n"
        )

    @harness.needs_backend("cuda")
    @unittest.skipUnless(importlib.util.find_spec("torch"), harness.NO_GPU)
    def test_torch_graphs_streams_and_threads(self):
        harness.run(sys.executable, HERE / "torch_on_gpu.py")

    def test_records(self):
        records = np.zeros(3, self.kernels.fill.dtype("y"))
        record = {"tag": -5, "weight": 0.1, "at": ((1, -2), (3, 4))}
        self.kernels.fill(record, records[1:2])
        self.assertEqual(records["weight"].tolist(), [0, 0.1, 0])
        self.assertEqual(self.kernels.heaviest(records), record)

    def test_exceptions_name_the_argument(self):
        k, out, frozen = self.kernels, np.zeros_like(X), np.broadcast_to(X, X.shape)
        repeating = np.lib.stride_tricks.as_strided(out, (3, 2), (4, 0))
        for message, entry, *arguments in [
            ("'x': its dtype is float64", k.saxpy, 1, X.astype("f8"), X, out),
            ("'x': it is big-endian", k.saxpy, 1, X.astype(">f4"), X, out),
            ("'y': expected a NumPy array", k.saxpy, 1, X, [1], out),
            ("'result': .* read-only", k.saxpy, 1, X, X, frozen),
            ("'a': ", k.saxpy, "one", X, X, out),
            ("'y'", k.saxpy, 1, X, X.T, out),
            (r"missing argument 'y' in saxpy\(float a", k.saxpy, 1, X),
            ("'v': .* last axis of 2", k.shift, X, 0, out),
            ("'b': it shares elements with 'a'", k.both, X[:, :2], out[:, :2], out[:, 1::-1]),
            ("'moved': it shares elements with 'moved'", k.shift, X[:, :2], 0, repeating),
            ("'result': .* exported a copy", k.saxpy, 1, X, X, Copying(out)),
            ("'result': .* immutable", k.saxpy, 1, X, X, Immutable(out)),
            ("'y': no array gives it a shape", k.churn, 1),
            ("'by': expected 2 values", k.shift, X[:, :2], (1, 2, 3), out[:, :2]),
            ("'r': 300 is out of range", k.fill, (300, 0, (0, 0)), out),
            ("'y': its dtype is float32", k.fill, (1, 0, (0, 0)), out),
        ]:
            self.assertRaisesRegex(sk.ArgumentError, message, entry, *arguments)
        self.assertFalse(out.any())
        self.assertRaisesRegex(sk.Error, "kernels.sk:8", k.positive, X)

    def test_arrays_are_given_back(self):
        out = np.zeros_like(X)
        before = sys.getrefcount(out)
        self.kernels.saxpy(1, OnlyDLPack(out), X, out)
        self.assertRaises(sk.Error, self.kernels.saxpy, 1, OnlyDLPack(out), out, None)
        self.assertEqual(sys.getrefcount(out), before)

    @harness.needs_backend("cuda")
    @unittest.skipUnless(importlib.util.find_spec("torch"), harness.NO_GPU)
    def test_torch_in_both_start_up_orders(self):
        for first in ["sk", "torch"]:
            harness.run(sys.executable, HERE / "with_torch.py", first)


class Templates(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.generic = sk.load(HERE / "templates.sk", options=["-O0"])

    def setUp(self):
        sk.use_device("cpu")

    def assert_same(self, got, expected):
        np.testing.assert_array_equal(got, expected, strict=True)

    def test_the_arrays_pick_the_instance(self):
        square, pixels = self.generic.square, np.uint8([[[128, 255, 3]]])
        self.assert_same(square(X.astype("f8")), X.astype("f8") ** 2)
        self.assert_same(square(x=OnlyDLPack(pixels)), np.uint8([[[64, 255, 0]]]))
        self.assert_same(square["uchar3"](pixels), pixels * pixels)
        self.assertEqual(square["uchar3"].dtype("y"), np.dtype(("u1", 3)))
        self.assertEqual(self.generic.total(np.int64([2**40, 1])), 2**40 + 1)

    def test_constants_decide_only_without_arrays(self):
        steps, given = self.generic.steps, np.zeros(2, "f8")
        self.assert_same(steps[2](1, 0.5), np.float32([1, 1.5]))
        steps[2](1, given, 2)
        self.assertEqual(given.tolist(), [1, 3])
        self.assert_same(steps[2](1, (2,), 0.5), np.float32([1, 1.5]))

    def test_an_instance_is_compiled_once(self):
        self.generic.square(X.astype("f8"))
        with mock.patch("subprocess.run", side_effect=AssertionError):
            self.assert_same(self.generic.square(x=np.float64([3])), np.float64([9]))

    def test_faults_name_their_cause(self):
        square, wide = self.generic.square, X.astype("f8")
        for message, call in [
            ("'y': its dtype is float32, but double", lambda: square(wide, X.copy())),
            ("'x': expected a NumPy array", lambda: square([1])),
            (r"'x': its dtype, .* name one", lambda: square(np.zeros(1, "f4,f4"))),
            ("missing argument 'x'", square),
            ("too many template arguments", lambda: square["int", 2]),
            ("the library is one of .*image", lambda: sk.library("images")),
        ]:
            self.assertRaisesRegex(sk.ArgumentError, message, call)
        self.assertRaisesRegex(sk.CompileError, "flaot", square["flaot"], X)
        self.assertRaisesRegex(AttributeError, "square, total", getattr, self.generic, "cube")

    def test_the_library_takes_images_and_batches(self):
        image, photo = sk.library("image", options=["-O0"]), np.zeros((5, 6, 3), "u1")
        photo[2, 2, 1] = 200
        expected = np.zeros_like(photo)
        expected[1:4, 1:4, 1] = 200
        self.assert_same(image.dilate(photo, 1), expected)
        self.assert_same(pickle.loads(pickle.dumps(image.dilate))(photo, 1), expected)
        batch = np.arange(18.0).reshape(2, 3, 3)
        blas = sk.library("blas", options=["-O0"])
        self.assert_same(blas.gemm_batched(1, batch, batch, 0), batch @ batch)

    def test_help_shows_templates_and_the_library(self):
        for subject, words in [
            (self.generic, r"square<T>\(T x<>, out T y<>\)\s+Each element times itself"),
            (self.generic.square["int"], r"square<int>\(.*\)\s+Each element times itself"),
            (sk.library("image"), r"gaussian_blur<T = float>\(.*\)\s+.*Gaussian"),
        ]:
            self.assertRegex(pydoc.render_doc(subject, renderer=pydoc.plaintext), words)


class Cache(harness.TestCase):
    def setUp(self):
        super().setUp()
        sk.use_device("cpu")
        self.cache = self.folder / "cache"
        self.write("a b/value.h", "#define VALUE 1\n")
        self.write("k.sk", '#include "value.h"\nkernel void f(out int y<>) { y = VALUE + MORE; }\n')
        compiler = self.write("cc", f'#!/bin/sh\necho >> "{self.folder}/runs"\nexec cc "$@"\n')
        compiler.chmod(0o755)
        patch = mock.patch.dict(os.environ, SK_CACHE_DIR=str(self.cache), CC=str(compiler))
        patch.start()
        self.addCleanup(patch.stop)

    def builds(self):
        return len((self.folder / "runs").read_text()) // 2  # one run compiles and one links

    def value(self, more=0):
        settings = dict(defines={"MORE": more}, include=[self.folder / "a b"], options=["-O0"])
        y = np.zeros(1, "i4")
        sk.load(self.folder / "k.sk", **settings).f(y)
        return y[0]

    def in_another_process(self, _=None):
        load = "sk.load('k.sk', defines={'MORE': 0}, include=['a b'], options=['-O0'])"
        self.command(sys.executable, "-c", f"import sk; {load}")

    def test_only_content_counts(self):
        self.assertEqual(self.value(), 1)
        self.write("a b/value.h", "#define VALUE 1\n")
        self.assertEqual((self.value(), self.builds()), (1, 1))
        self.write("a b/value.h", "#define VALUE 2\n")
        self.assertEqual(self.value(), 2)
        self.write("value.h", "#define VALUE 3\n")
        self.assertEqual((self.value(), self.value(10)), (3, 13))

    def test_processes_share_one_build_and_mend_damage(self):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(self.in_another_process, range(3)))
        self.assertEqual(self.builds(), 1)
        for builds, damage in [(2, lambda whole: whole[:100]), (3, lambda whole: b"?" + whole[1:])]:
            for path in self.cache.iterdir():
                path.write_bytes(damage(path.read_bytes()))
            self.in_another_process()
            self.assertEqual(self.builds(), builds)
        self.assertEqual((self.value(), self.builds()), (1, 3))

    def test_an_unusable_cache_only_warns(self):
        self.write("cache", "a file")
        with self.assertWarnsRegex(UserWarning, "cache"):
            self.assertEqual(self.value(), 1)

    def test_a_faulty_source(self):
        self.assertRaisesRegex(sk.CompileError, "k.sk:2:.*oops", self.value, "oops")
        self.assertRaises(FileNotFoundError, sk.load, self.folder / "none.sk")
