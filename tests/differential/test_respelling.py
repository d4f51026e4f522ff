"""A loop's plan does not depend on how it is spelt."""

import re

import harness
from model import FLOAT, INT, Function, Node, Parameter, block
from printing import function_text
from random_code import Dice, assign, binary, extent, position, variable
from respelling import Respeller
from shorthand import counted, plus

SPELLINGS = 60
# An unrolled loop fills a tile in fewer turns. One with a test in each turn has another reason to
# do without matrix units, and on OpenCL is quicker on the shared tiles.
INCIDENTAL = r"line \d+|\d+ turns deep|(?<=matrix units), as .*|.* on OpenCL: .*\n"
TOTAL, OUTPUT = variable("total", FLOAT), variable("c", FLOAT)
K, J, X, Y = variable("k", INT), variable("j", INT), position(0), position(1)
A, B = (Parameter(name, "gather", FLOAT, 2, rule="clamp") for name in "ab")


def term(a, b):
    loads = Node("gather", FLOAT, a, A), Node("gather", FLOAT, b, B)
    return [assign(TOTAL, binary("*", *loads), "+")]


PRODUCT = counted(K, 0, extent("a", 0), term((Y, K), (K, X)))
WINDOW = counted(K, -1, 2, term((plus(Y, J), plus(X, K)), (plus(J, 1), plus(K, 1))))
FILTER = counted(J, -1, 2, [WINDOW])


def kernel_text(name, nest):
    body = block(nest, assign(OUTPUT, TOTAL))
    return function_text(Function(name, (A, B, Parameter("c", "output", FLOAT)), body), True)


class Respelling(harness.TestCase):
    def expect_one_plan(self, nest, wanted):
        respellers = (Respeller(Dice(seed), is_faithful=True) for seed in range(SPELLINGS))
        nests = dict.fromkeys([nest, *(respeller.rewrite(nest) for respeller in respellers)])
        texts = [kernel_text(f"k{i}", each) for i, each in enumerate(nests)]
        # A loop with both of these is not recognised as counted.
        texts = [text for text in texts if "continue" not in text or "break" not in text]
        self.write("spellings.sk", "".join(texts))
        report = re.sub(INCIDENTAL, "", self.skc("spellings.sk", "--explain").stdout)
        _, *plans = re.split(r"spellings\.sk.*\n", report)
        self.assertIn(wanted, plans[0])
        self.assertGreater(len(texts), SPELLINGS / 2)
        for text, plan in zip(texts, plans, strict=True):
            with self.subTest(text):
                # A guard or a remainder loop adds lines of its own.
                self.assertFalse(set(plans[0].splitlines()) - set(plan.splitlines()))

    def test_a_product(self):
        self.expect_one_plan(PRODUCT, "this loop is tiled")

    def test_a_filter(self):
        self.expect_one_plan(FILTER, "only the border applies edge rules")
