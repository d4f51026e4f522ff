"""bfloat16 arrays, and pipelines that recurse too deep."""

import importlib.util
import sys
import unittest

import harness
import numpy as np
from package_case import sk

SOURCE = """
template <typename T> kernel void scale(T x<>, T by, out T y<>) { y = by * x; }
kernel void narrow(float2 x<>, out bfloat16_2 y<>) { y = x; }
reduce void add(bfloat16 x<>, reduce bfloat16 sum<>) { sum += x; }
template <typename T> pipeline void count(T x<>, int n, out T y<>) {
    if (n) count(x + 1, n - 1, y);
    else y = x;
}
"""
WITH_TORCH = """
import sk, torch
kernels = sk.load("k.sk", options=["-O0"])
x = torch.randn(1000, 2, generator=torch.Generator().manual_seed(1))
y = kernels.narrow(x)
assert y.dtype == torch.bfloat16 and torch.equal(y, x.bfloat16())
assert torch.equal(kernels.scale(y.T, 1.5), y.T * 1.5)
assert kernels.add(torch.tensor([256, 1, 2]).bfloat16()) == 260
"""


class StorageAndRecursion(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.kernels = sk.load(self.write("k.sk", SOURCE), options=["-O0"])

    def test_numpy_holds_bfloat16_as_raw_bytes(self):
        y = self.kernels.narrow(np.float32([[1, -2]]))
        self.assertEqual(self.kernels.scale(y, 2).view("u2").tolist(), [[0x4000, 0xC080]])
        with self.assertRaisesRegex(sk.ArgumentError, "float16, but bfloat16 needs bfloat16"):
            self.kernels.add(np.float16([1]))

    @unittest.skipUnless(importlib.util.find_spec("torch"), "needs PyTorch")
    def test_bfloat16_is_that_of_torch(self):
        self.command(sys.executable, "-c", WITH_TORCH, backend="cpu")

    def test_recursion_too_deep(self):
        x = np.zeros(3, "i4")
        with self.assertRaisesRegex(sk.ArgumentError, "k.sk:6: .*'count.*limit of 64"):
            self.kernels.count(x, 65)
        self.assertEqual(self.kernels.count(x, 64).tolist(), [64] * 3)
