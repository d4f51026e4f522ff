"""Calls that the generated code refuses, and what it says about them."""

import harness

PROGRAM = """
#include <stdlib.h>
reduce void add(int v<>, reduce int sum<>) { sum += v; }
kernel void copy(int a<>, out int b<>, out int c<>) { b = c = a; }
kernel void fetch(int n, int g[n], out int o<extent(g).x>) { o = g[instance().x + 1]; }
kernel void first(int g[], out int o<>) { o = g[0]; assert(o % 2 == 1); }
pipeline void inner(int n, out int o<>) {
    int t<n>;
    copy(t, o, t.domain(0, 3));
}
pipeline void twice(out int o<>) { copy(o, o, o); }

int main(int argc, char **argv)
{
    int three<3>, other<3>, four<4>, plane<2, 3>, none<0>, total;
    switch (argc > 1 ? atoi(argv[1]) : -1) {
    case 0: copy(four, three, other); break;
    case 1: copy(three, other, four); break;
    case 2: fetch(4, three, other); break;
    case 3: fetch(3, three, four); break;
    case 4: first(plane, three); break;
    case 5: first(none, three); break;
    case 6: add(none, total); break;
    case 7: add(plane, three); break;
    case 8: inner(-1, three); break;
    case 9: inner(2, three); break;
    case 10: inner(4, three); break;
    case 11: twice(three); break;
    case 12: first(three, other); break;
    case 13: fetch(3, three, other); break;
    }
}
"""

MESSAGES = [
    "copy: the input 'a' has shape <4>, but 'b' has <3>",
    "copy: the output 'c' has shape <4>, but the output 'b' has <3>",
    "fetch: 'g' has shape <3>, but is declared 'int g[n]', with 4 along x",
    "fetch: 'o' has shape <4>, but is declared 'out int o<extent(g).x>', that is <3>",
    "first: 'g' has shape <2, 3>, with more axes than 'int g[]' has brackets",
    "first: the gather 'g' has the empty shape <0>",
    "add: cannot reduce 'v' of the empty shape <0>",
    "add: cannot reduce 'v' of shape <2, 3> to 'sum' of shape <3>",
    "m.sk:8: the extent 'n' is -1",
    "m.sk:9: domain: the corners 0 and 3 along x are reversed or outside 't' of shape <2>",
    "m.sk:9: copy: the input 'a' has shape <4>, but 'b' has <3>",
    "m.sk:11: copy: the outputs 'b' and 'c' share elements",
    "assertion failed: o % 2 == 1",
    "subscript 3 of 'g' is outside 0..2",
]


class Refusals(harness.TestCase):
    def test_each_names_its_cause(self):
        self.write("m.sk", PROGRAM)
        self.skc("build", "--check", "-O0", "m.sk", "-o", "m")
        for case, message in enumerate(MESSAGES):
            with self.subTest(message=message):
                result = self.command("./m", str(case), status=1, backend="cpu")
                self.assertIn(message, result.stderr)
