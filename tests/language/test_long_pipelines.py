"""Long pipelines are fused many steps at a time, and multiplied launches have a budget."""

import harness

MASK = 2**32 - 1
KERNELS = """
static kernel void step(uint a<>, uint k, out uint b<>) { b = a * 3 + k; }
static kernel void join(uint a<>, uint b<>, out uint c<>) { c = a ^ (b >> 1); }
static reduce void add(uint a<>, reduce uint b<>) { b += a; }
"""
MAIN = """
#include <stdio.h>
int main(void) {
    uint x = 7, a<1>, b<1>;
    streamRead(a, &x);
    top(a, b);
    streamWrite(b, &x);
    printf("%u", x);
}
"""


def tree(depth, leaf):
    """A pipeline that comes to 2^depth copies of `leaf`."""
    head = "pipeline void {}(uint a<>, out uint b<>)"
    lines = [f"static {head.format('p0')} {{ {leaf} }}"]
    for i in range(depth):
        body = f"uint t<shapeof(a)>; p{i}(a, t); p{i}(t, b);"
        lines.append(f"static {head.format(f'p{i + 1}')} {{ {body} }}")
    return KERNELS + "\n".join(lines) + f"\n{head.format('top')} {{ p{depth}(a, b); }}\n"


class LongPipelines(harness.TestCase):
    def compile(self, source, *options, status=0):
        self.write("m.sk", source)
        return self.skc("m.sk", "--emit=ir", *options, status=status)

    def test_reused_temporaries_are_fused_and_keep_their_values(self):
        rounds = 150
        calls = "".join(f"step(t, {i}, u); step(u, 1, v); join(u, v, t);\n" for i in range(rounds))
        source = f"""{KERNELS}
            pipeline void top(uint a<>, out uint b<>) {{
                uint t<shapeof(a)>, u<shapeof(a)>, v<shapeof(a)>;
                step(a, 0, t); {calls} step(t, 0, b);
            }}{MAIN}"""
        report = self.compile(source, "--explain").stderr
        self.assertLess(report.count("is stored"), 3)
        t = 7 * 3
        for i in range(rounds):
            u = (t * 3 + i) & MASK
            t = u ^ ((u * 3 + 1) & MASK) >> 1
        result = self.skc("run", "m.sk", "--schedule=cpu_lanes=0", backend="cpu")
        self.assertEqual(result.stdout, str(t * 3 & MASK))

    def test_copies_past_the_budget_get_the_plain_schedule(self):
        source = tree(5, "step(a, 1, b);")
        full = self.compile(source, "--schedule=fuse=0")
        self.assertEqual(full.stderr, "")
        cut = self.compile(source, "--schedule=fuse=0,budget=25000")
        self.assertIn("plain schedule", cut.stderr)
        self.assertEqual(cut.stdout.count("_step_general"), full.stdout.count("_step_general"))
        self.assertIn(cut.stdout.count("_step_wide"), range(1, full.stdout.count("_step_wide")))

    def test_too_many_copies_are_refused(self):
        for leaf in "add(a, b);", "streamCopy(b, a); streamSort(b);":
            with self.subTest(leaf):
                self.assertIn("limit on launches", self.compile(tree(10, leaf), status=1).stderr)

    def test_shallow_nesting_needs_no_budget(self):
        head = "pipeline void {}(uint a<>, out uint b<>)"
        source = tree(0, "step(a, 1, b);")
        source += f"static {head.format('block')} {{ {'p0(a, b); ' * 6} }}\n"
        source += f"{head.format('stage')} {{ {'block(a, b); ' * 6} }}\n"
        self.assertEqual(self.compile(source, "--schedule=budget=0,fuse=0").stderr, "")

    def test_calls_that_are_written_out_need_no_budget(self):
        calls = "p0(a, b);\n" * 20
        source = tree(0, "add(a, b);") + f"pipeline void flat(uint a<>, out uint b<>) {{{calls}}}"
        self.assertEqual(self.compile(source, "--schedule=budget=0").stderr, "")
