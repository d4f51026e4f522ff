"""Follows the tutorial: saves each listing and runs each command. `...` stands for any output."""

import os
import re

import harness

ENVIRONMENT = {
    "PATH": f"{harness.BUILD}{os.pathsep}{os.environ['PATH']}",
    "PKG_CONFIG_PATH": harness.BUILD / "lib/pkgconfig",
}


class Tutorial(harness.TestCase):
    def follow(self, session):
        for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, re.M):
            status = int("error:" in expected)
            result = self.command(
                "sh", "-c", f"exec 2>&1; {command}", status=status, env=ENVIRONMENT
            )
            pattern = ".*".join(map(re.escape, expected.split("...")))
            self.assertRegex(result.stdout, rf"(?s)\A{pattern}\Z", command)

    @harness.needs("pkg-config")
    def test_every_snippet(self):
        page = (harness.ROOT / "docs/tutorial.md").read_text()
        blocks = re.findall(r"^```(\w*)\n(.*?)^```", page, re.M | re.S)
        self.assertEqual({language for language, _ in blocks}, {"c", "console"})
        for language, text in blocks:
            if language == "c":
                self.write(text.split()[1], text)
            else:
                self.follow(text)
