"""No source gives malformed IR, so these build it by hand."""

from pathlib import Path

import harness


class Verifier(harness.TestCase):
    def test_every_thread_must_reach_a_barrier(self):
        source, library = Path(__file__).with_name("meetings.c"), harness.BUILD / "libskc.a"
        self.command("cc", "-I", harness.ROOT, source, library, "-lm", "-o", "meetings")
        for uniform in "group", "shared":
            self.command("./meetings", uniform)
        for divergent in "thread", "private", "later_turn":
            with self.subTest(divergent):
                result = self.command("./meetings", divergent, status=None)
                self.assertIn("'barrier' may not be reached by every thread", result.stderr)
