"""The package and a current PyTorch, on the CPU."""

import importlib.util
import os
import unittest

import harness
from package_case import HOME, sk

if not importlib.util.find_spec("torch"):
    raise unittest.SkipTest("needs PyTorch")
os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(HOME / "inductor")
# Optimising would add minutes of compiling, so SK_TEST_OPTIMISED=1 asks for that.
OPTIONS = ["--schedule=eager=1" if os.environ.get("SK_TEST_OPTIMISED") == "1" else "-O0"]
os.environ["CC"] = str(harness.QUICK_CC["CC"])
torch = importlib.import_module("torch")
torch.set_num_threads(1)
sk.use_device("cpu")

needs_operators = unittest.skipIf(torch.__version__ < "2.10", "needs PyTorch 2.10")


class TestCase(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def assert_refused(self, words, function, *arguments, **named):
        self.assertRaisesRegex(sk.ArgumentError, words, function, *arguments, **named)

    def assert_same(self, got, expected):
        torch.testing.assert_close(got, expected, rtol=0, atol=0)
