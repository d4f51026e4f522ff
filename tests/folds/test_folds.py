"""Float folds round the same way whatever runs them, and sorts refuse what they cannot do."""

import harness

ROUNDING = """
#include <stdio.h>
#include <stdlib.h>

reduce void add(float v<>, reduce float acc<>) { acc += v; }
kernel void fill(out float v<>) { v = frac((instance().x + 977 * instance().y) * 0.618034) - 0.4; }

static void print_hash(float s<>, int count) {
    unsigned *bits = malloc(4 * count), hash = 0;
    streamWrite(s, bits);
    for (int i = 0; i < count; i++) hash = hash * 31 + bits[i];
    printf("%x\\n", hash);
    free(bits);
}

int main(void) {
    float data<700, 3001>, rows<700>, columns<1, 3001>, whole<1>, running<700 * 3001>;
    fill(data);
    add(data, rows);
    add(data, columns);
    add(data, whole);
    streamScan(add, data.reshape(700 * 3001), running);
    print_hash(rows, 700);
    print_hash(columns, 3001);
    print_hash(whole, 1);
    print_hash(running, 700 * 3001);
}
"""

HUGE = """
#include <stdio.h>

static reduce void add(uint v<>, reduce uint acc<>) { acc += v; }
static kernel void number(out uint n<>) { n = instance().x ^ instance().y; }

pipeline void sum_positions(int rows, int columns, reduce uint total) {
    uint numbers<rows, columns>;
    number(numbers);
    add(numbers, total);
}

int main(void) {
    unsigned total;
    sum_positions(3, 2147483647, total);
    printf("%u\\n", total);
}
"""

BAD_SORTS = """
#include <stdio.h>

int main(void) {
    float keys<4>, short_values<3>, square<2, 2>;
    float2 pairs<4>;
    sk_set_error_handler(sk_return_errors, NULL);
    if (sk_stream_sort(pairs, NULL)) puts(sk_last_error());
    if (sk_stream_sort(square, NULL)) puts(sk_last_error());
    if (sk_stream_sort(keys, short_values)) puts(sk_last_error());
    if (sk_stream_sort(keys, keys)) puts(sk_last_error());
    if (sk_stream_sort(NULL, NULL)) puts(sk_last_error());
}
"""


class Folds(harness.TestCase):
    def build(self, text):
        self.write("program.sk", text)
        self.skc("build", "program.sk", "-o", "program")
        return "./program"

    def test_rounding_does_not_depend_on_threads(self):
        program = self.build(ROUNDING)
        outputs = {
            self.command(program, backend="cpu", env={"SK_THREADS": count}).stdout
            for count in ("1", "2", "7")
        }
        self.assertEqual(len(outputs), 1)

    @harness.needs_backend("cuda")
    def test_rounding_repeats_on_cuda(self):
        program = self.build(ROUNDING)
        self.assertEqual(len({self.command(program, backend="cuda").stdout for _ in range(4)}), 1)

    def test_more_than_32_bits_of_elements(self):
        # Each row has every number below 2^31 once, but for the one that its last column would give.
        everything = 2**30 * (2**31 - 1)
        expected = sum(everything - ((2**31 - 1) ^ row) for row in range(3)) % 2**32
        program = self.build(HUGE)
        for backend in set(harness.backends()) - {"opencl"}:
            self.assertEqual(self.command(program, backend=backend).stdout, f"{expected}\n")

    def test_sorts_name_what_is_wrong(self):
        lines = self.command(self.build(BAD_SORTS), backend="cpu").stdout.splitlines()
        causes = ["must be scalars", "must be 1-D", "but the values", "overlap", "'keys'"]
        self.assertEqual(len(lines), len(causes))
        for line, cause in zip(lines, causes):
            self.assertIn("streamSort", line)
            self.assertIn(cause, line)
