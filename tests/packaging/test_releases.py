"""The tarball, the sdist and the wheel, used outside the checkout and with no index."""

import os
import shutil
import tarfile
import unittest

import harness
import numpy as np
from PIL import Image

TOOLS = harness.ROOT / "build/tools"
PIP = [TOOLS / "bin/python", "-m", "pip"]
QUICK = {"MAKEFLAGS": "", "CFLAGS": "-O0", "LDFLAGS": "", "BUILD": "build", "PYTHONPATH": ""}
OFFLINE = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": TOOLS / "wheels", "PIP_NO_CACHE_DIR": 1, **QUICK}
MAIN_JOB = """
import numpy as np, sk
src = np.load("in.npy")
dst = np.empty_like(src)
sk.load("lens.sk", options=["-O0"]).undistort(src, (-0.2, 0.05), dst)
np.save("out.npy", dst)
"""


@unittest.skipUnless((TOOLS / "wheels").exists(), "needs the tools of scripts/setup.sh wheel")
@harness.needs("git", "re2c", "bison")
class Releases(harness.TestCase):
    def make(self, *words, **options):
        build = os.path.relpath(harness.BUILD, harness.ROOT)
        return self.command("make", "-C", harness.ROOT, f"BUILD={build}", *words, **options)

    def expect_corrected_picture(self, skc):
        pixels = np.random.default_rng(2).integers(0, 256, (21, 31, 4), dtype="u1")
        Image.fromarray(pixels).save(self.folder / "in.tif")
        np.save(self.folder / "in.npy", pixels)
        shutil.copy(harness.EXAMPLES / "lens.sk", self.folder)
        for program, name in [(skc, "out.png"), (harness.SKC, "expected.png")]:
            words = ["undistort", "src=in.tif", "k=-0.2,0.05", f"dst={name}"]
            self.command(program, "run", "-O0", "lens.sk", *words, backend="cpu", env=QUICK)
        self.assertEqual(*((self.folder / n).read_bytes() for n in ["out.png", "expected.png"]))

    def members(self, path):
        with tarfile.open(path) as archive:
            return {member.name.partition("/")[2] for member in archive if member.isfile()}

    def test_the_wheel_is_portable_and_comes_from_an_sdist_that_needs_no_generators(self):
        no_generators = {"RE2C": "false", "BISON": "false"}
        self.make("dist")
        self.make("wheel", f"WHEELS={self.folder}/dist", env=OFFLINE | no_generators)
        [sdist], [wheel] = (list(self.folder.glob(f"dist/*{end}")) for end in [".gz", ".whl"])
        self.assertRegex(wheel.name, r"-manylinux_\d+_\d+_")
        self.assertIn("PKG-INFO", self.members(sdist))
        self.assertLessEqual(self.members(harness.BUILD / sdist.name), self.members(sdist))
        self.assertIn("parser/grammar.c", self.members(harness.BUILD / sdist.name))

        self.command(TOOLS / "bin/python", "-m", "venv", "--without-pip", "clean")
        python = self.folder / "clean/bin/python"
        self.command(*PIP, "--python", python, "install", "--no-compile", wheel, env=OFFLINE)
        [skc] = self.folder.glob("clean/lib/*/site-packages/sk/bin/skc")
        self.assertRegex(self.command("ldd", skc).stdout, r"libtiff-\S+ => \S+/skc\.libs/")
        self.expect_corrected_picture(self.folder / "clean/bin/skc")
        self.command(python, "-c", MAIN_JOB, backend="cpu", env=QUICK)
        with Image.open(self.folder / "expected.png") as expected:
            np.testing.assert_array_equal(np.load(self.folder / "out.npy"), expected)
        self.assertIn(
            "skc-lsp 1.", self.command("clean/bin/skc-lsp", "--version", env=QUICK).stdout
        )

    @unittest.skipUnless((harness.ROOT / ".git").exists(), "needs a git checkout")
    def test_pip_from_a_git_url(self):
        url = f"git+file://{harness.ROOT}"
        self.command(*PIP, "install", "--no-deps", "--target", "site", url, env=OFFLINE)
        self.expect_corrected_picture(self.folder / "site/sk/bin/skc")
