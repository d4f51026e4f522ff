"""About a minute of generated programs, from fixed seeds, and checks of the machinery itself."""

import unittest

import arithmetic
import campaign
import harness
import numpy as np
from checking import Fault, first_difference
from generation import generate
from printing import device_text
from shrinking import shrink


class GeneratedPrograms(unittest.TestCase):
    def check(self, backend, seed, cases):
        arguments = f"--on {backend} --seed {seed} --cases {cases} --seconds 600 --shrink 0 -j1"
        results = list(campaign.run_campaign(campaign.parse_arguments(arguments.split())))
        self.assertEqual(sum(count for count, _, _ in results), cases)
        reports = [report for _, _, reports in results for report in reports]
        self.assertFalse(reports, "\n".join(reports))

    def test_cpu(self):
        self.check("cpu", 0, 20)

    @harness.needs_backend("opencl")
    def test_opencl(self):
        self.check("opencl", 1000, 6)

    @harness.needs_backend("cuda")
    def test_cuda(self):
        self.check("cuda", 2000, 50)


class Machinery(unittest.TestCase):
    def test_fma_rounds_once(self):
        # The exact sum is just above a tie, and rounding it to double first would land on the tie.
        a, c = np.float32([1 + 2**-12]), np.float32([2**-80])
        self.assertEqual(arithmetic.fma(a, a, c)[0], np.float32(1 + 2**-11 + 2**-23))

    def test_comparison_sees_a_sign_of_zero_but_not_of_nan(self):
        column = lambda value: np.float32([[value]])
        self.assertIsNotNone(first_difference(column(0.0), column(-0.0)))
        self.assertIsNone(first_difference(column(np.nan), column(-np.nan)))

    def test_a_sum_may_differ_only_within_its_bound(self):
        got, expected = np.float32([[1 + 2**-20]]), np.float32([[1]])
        self.assertIsNone(first_difference(got, expected, 2**-19))
        self.assertIsNotNone(first_difference(got, expected, 2**-21))
        self.assertIsNotNone(first_difference(got * np.nan, expected, 1))

    def test_shrinking_keeps_the_fault_and_little_else(self):
        fault = Fault("kind", None, "")
        find = lambda cases: [fault if " >> " in device_text(case) else None for case in cases]
        case = next(
            c for c in map(generate, range(999)) if find([c])[0] and len(device_text(c)) > 2000
        )
        text = device_text(shrink(case, fault, find, 60)[0])
        self.assertIn(" >> ", text)
        self.assertLess(len(text), 600, text)
