"""A few generated programs, from fixed seeds, and checks of the machinery itself."""

import itertools
import re
import unittest
from dataclasses import replace
from unittest import mock

import arithmetic
import campaign
import harness
import numpy as np
from checking import Fault, Method, Target, find_faults, first_difference
from generation import generate, kind_of
from host_printing import program
from printing import device_text
from shrinking import shrink


class GeneratedPrograms(unittest.TestCase):
    def check(self, options):
        settings = campaign.parse_arguments(f"{options} --seconds 600 --shrink 0 -j1".split())
        results = list(campaign.run_campaign(settings))
        self.assertEqual(sum(counts["programs"] for counts, _, _ in results), settings.cases)
        reports = [report for _, _, reports in results for report in reports]
        self.assertFalse(reports, "\n".join(reports))

    def test_cpu_against_the_evaluator(self):
        self.check("--on cpu --seed 0 --cases 20")

    def test_cpu_against_the_plain_translation(self):
        self.check("--on cpu --seed 200 --cases 40 --against O0")

    def test_reduce_for_against_the_evaluator(self):
        cases = (generate(seed) for seed in range(9999) if kind_of(seed) == "code")
        wanted = (c for c in cases if c.kernel_count == 1 and "reduce for" in device_text(c))
        cases = [replace(case, runs=case.runs[:2]) for case in itertools.islice(wanted, 5)]
        self.assertEqual(find_faults(cases, [Target("", "cpu")], Method()), [None] * 5)

    @harness.needs_backend("opencl")
    def test_opencl(self):
        self.check("--on opencl --seed 1000 --cases 15 --runs 2 --against O0")

    @harness.needs_backend("cuda")
    def test_cuda(self):
        self.check("--on cuda --seed 2000 --cases 60 --against O0")


class Machinery(unittest.TestCase):
    def test_a_wrong_result_or_a_crash_is_blamed_on_its_own_case(self):
        cases = [replace(case, runs=case.runs[:1]) for case in map(generate, [0, 2, 4, 6])]
        entry = cases[2].call.detail.callee.name.replace("@", "2")

        def sabotaged(cases):
            text = program(cases).replace("run1(void) {", "run1(void) { abort();")
            return re.sub(rf"^ +{entry}\(.*", "", text, flags=re.M)

        with mock.patch("checking.program", sabotaged):
            faults = find_faults(cases, [Target("-O0", "cpu")], Method())
        kinds = [fault and fault.kind for fault in faults]
        self.assertEqual(kinds, [None, "it failed, with status -", "wrong result", None])

    def test_fma_rounds_once(self):
        # The exact sum is just above a tie, and rounding it to double first would land on the tie.
        a, c = np.float32([1 + 2**-12]), np.float32([2**-80])
        self.assertEqual(arithmetic.fma(a, a, c)[0], np.float32(1 + 2**-11 + 2**-23))

    def test_comparison_sees_a_sign_of_zero_but_not_of_nan(self):
        column = lambda value: np.float32([[value]])
        self.assertIsNotNone(first_difference(column(0.0), column(-0.0)))
        self.assertIsNone(first_difference(column(np.nan), column(-np.nan)))

    def test_shrinking_keeps_the_fault_and_little_else(self):
        fault = Fault("kind", None, "")
        find = lambda cases: [fault if " >> " in device_text(case) else None for case in cases]
        texts = ((case, device_text(case)) for case in map(generate, range(999)))
        # Shrinking does not reach into helpers.
        case = next(c for c, t in texts if " >> " in t and len(t) > 2000 and "_helper" not in t)
        text = device_text(shrink(case, fault, find, 60)[0])
        self.assertIn(" >> ", text)
        self.assertLess(len(text), 600, text)
