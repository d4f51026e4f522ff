"""A build compiles the CPU's kernels in files of their own, and equal ones once."""

import re

import harness

# Each call gets launches of its own, and the two kernels are the same but for their names.
SOURCE = """
#include <stdio.h>
#define STEP(v) v = v * v % 1009 + 1;
#define TIMES4(x) x x x x
#define MIX(v) TIMES4(TIMES4(TIMES4(STEP(v))))
static kernel void first(int a<>, out int b<>) { b = a; MIX(b) }
static kernel void second(int c<>, out int d<>) { d = c; MIX(d) }
static kernel void third(int c<>, out int d<>) { d = c + 1; MIX(d) MIX(d) MIX(d) MIX(d) MIX(d) MIX(d) }
int main(void) {
    int x<1, 9>, y<1, 9>, got[9], want = 0;
    first(x, y), second(y, x), third(x, y);
    streamWrite(y, got);
    MIX(want) MIX(want) want++; MIX(want) MIX(want) MIX(want) MIX(want) MIX(want) MIX(want)
    return got[8] != want;
}
"""

COMPILER = """#!/bin/sh
for word; do
    case $word in *kernels[0-9]*.c) cat "$word" >"seen-${word##*/}"; %s;; esac
done
exec cc "$@" -O0
"""


class KernelFiles(harness.TestCase):
    def build(self, on_kernels, **options):
        self.write("m.sk", SOURCE)
        self.write("cc", COMPILER % on_kernels).chmod(0o755)
        (self.folder / "scratch").mkdir()
        env = {"CC": "./cc", "TMPDIR": self.folder / "scratch"}
        result = self.skc("build", "m.sk", env=env, **options)
        self.assertEqual(list((self.folder / "scratch").iterdir()), [])
        return result

    def test_equal_kernels_are_compiled_once(self):
        self.build(":")
        self.command("./m", backend="cpu")
        seen = "".join(path.read_text() for path in self.folder.glob("seen-*"))
        portable = self.skc("--emit=c", "m.sk").stdout
        defined = [len(re.findall(r"\*sk_scratch\)\n{", text)) for text in (seen, portable)]
        self.assertEqual(3 * defined[0], 2 * defined[1])

    def test_a_failure_is_reported_once(self):
        self.assertEqual(self.build("exit 1", status=1).stderr.count("failed"), 1)
        self.assertFalse((self.folder / "m").exists())
