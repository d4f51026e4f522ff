"""Chains and loops of stencils march in one launch, with the bits of separate launches."""

import re
from pathlib import Path

import harness

SOURCE = Path(__file__).with_name("stencils.sk")
# Rows, columns and turns: smaller than a halo, with no lanes, in several strips, and with every
# number of turns left over.
SIZES = [1, 1, 5, 2, 3, 9, 200, 1, 8, 5, 129, 3, 9, 40, 0, 9, 40, 1, 150, 300, 20, 30, 37, 35]


class Stencils(harness.TestCase):
    def marches(self, *arguments, backend="cpu", **env):
        """The output, and how often each kind of march was launched."""
        ran = self.command("./stencils", *arguments, backend=backend, env={"SK_PROFILE": 1, **env})
        found = re.findall(r"^sk_k\d*_(\w+_marched) +\S+ +(\d+)", ran.stderr, re.M)
        return ran.stdout, {name: int(calls) for name, calls in found}

    def test_a_march_changes_no_bit(self):
        self.skc("build", SOURCE, "-O0", env=harness.QUICK_CC)
        plain, launches = self.marches(*SIZES)
        self.assertEqual(launches, {})
        self.skc("build", SOURCE, "--schedule=eager=1,marched_width=128", env=harness.QUICK_CC)
        self.assertEqual(self.marches(*SIZES, SK_THREADS=2)[0], plain)

        # Up to 8 or 10, 2 and 6 of the 17 turns at a time, in an even number of launches. The two loops
        # whose spare streams are read afterwards keep their last turn.
        counts = {"relax": 2, "slopes": 10, "smooth": 1, "age": 4}
        wanted = {f"{name}_marched": count for name, count in counts.items()}
        self.assertEqual(self.marches(9, 64, 17)[1], wanted)
        harness.build_fake_driver("cuda", self.folder / "libcuda.so.1")
        cuda = {"backend": "cuda", "LD_LIBRARY_PATH": self.folder, "FAKE_IDLE": 1}
        self.assertEqual(self.marches(9, 64, 17, **cuda)[1], wanted)
        wanted = {f"{name}_odd_marched": count for name, count in counts.items()}
        self.assertEqual(self.marches(9, 63, 17, **cuda)[1], wanted)

    def explained(self, text, *options):
        (self.folder / "own.sk").write_text(text)
        said = self.skc("own.sk", "--explain", "--emit=ir", "-o", "own.ir", *options).stdout
        return re.findall(r"on large streams, (.*) are one launch", said)

    def test_what_turns_it_off(self):
        text = SOURCE.read_text()
        text = text[: text.index("pipeline void copied_back")]
        self.assertEqual(self.explained(text), ["up to 10 turns of this loop"])
        self.assertEqual(self.explained(text, "--schedule=fuse=0"), [])
        for old, new in [
            ("next<shapeof(src)>;", "next<shapeof(src)> : stored;"),
            ("relax(now, src, next);", "relax(now, src, next); next = next + i;"),
            ("u[y][x - 1]", "u[x][y]"),
        ]:
            with self.subTest(new):
                self.assertEqual(self.explained(text.replace(old, new)), [])
