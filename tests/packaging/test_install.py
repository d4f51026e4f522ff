"""Installing, and using the installation from projects outside the checkout."""

import os
import shutil
import sys

import harness
import numpy as np
from PIL import Image

QUICK = {"MAKEFLAGS": "", "MAKELEVEL": "0", "CFLAGS": "-O0", "LDFLAGS": "", "BUILD": "build"}
PROJECTS = harness.EXAMPLES / "projects"


class Installed(harness.TestCase):
    def make_in_checkout(self, *words):
        self.command("make", "-C", harness.ROOT, f"BUILD={self.build()}", *words)

    def build(self):
        return os.path.relpath(harness.BUILD, harness.ROOT)

    def install_and_move(self):
        self.make_in_checkout("install", f"DESTDIR={self.folder}/a stage", "PREFIX=/opt/sk")
        prefix = (self.folder / "a stage/opt/sk").rename(self.folder / "moved")
        path = f"{prefix}/bin{os.pathsep}{os.environ['PATH']}"
        return prefix, {"PATH": path, "PKG_CONFIG_PATH": prefix / "lib/pkgconfig", **QUICK}

    def edit(self, name, old, new):
        path = self.folder / name
        path.write_text(path.read_text().replace(old, new))

    def expect_corrected_picture(self, skc):
        pixels = np.random.default_rng(2).integers(0, 256, (21, 31, 4), dtype="u1")
        Image.fromarray(pixels).save(self.folder / "in.png")
        shutil.copy(harness.EXAMPLES / "lens.sk", self.folder)
        for program, name in [(skc, "out.png"), (harness.SKC, "expected.png")]:
            words = ["undistort", "src=in.png", "k=-0.2,0.05", f"dst={name}"]
            self.command(program, "run", "-O0", "lens.sk", *words, backend="cpu")
        self.assertEqual(*((self.folder / n).read_bytes() for n in ["out.png", "expected.png"]))

    def test_contents_and_uninstall(self):
        prefix, _ = self.install_and_move()
        files = [path for path in prefix.rglob("*") if path.is_file() and not path.is_symlink()]
        self.assertLess(sum(path.stat().st_size for path in files), 5 * 2**20)
        self.assertIn(".B \\-\\-fast\\-math\n", (prefix / "share/man/man1/skc.1").read_text())
        symbols = self.command("nm", "-D", "--defined-only", prefix / "lib/libsk.so.1").stdout
        self.assertEqual({line.split()[2][:3] for line in symbols.splitlines()}, {"sk_"})
        mine = self.write("moved/include/mine.h", "")
        self.make_in_checkout("uninstall", f"PREFIX={prefix}")
        self.assertEqual([path for path in prefix.rglob("*") if not path.is_dir()], [mine])

    @harness.needs("pkg-config")
    def test_make_project(self):
        _, env = self.install_and_move()
        shutil.copytree(PROJECTS / "make", self.folder, dirs_exist_ok=True)
        for expected in ["94 m at 89", "98 m at 97"]:
            self.command("make", env=env)
            found = self.command("./particles", backend="cpu").stdout
            self.assertEqual(found, f"highest: {expected} m/s\n")
            self.edit("particle.h", "GRAVITY 10", "GRAVITY 2")

    @harness.needs("cmake", "g++")
    def test_cmake_project(self):
        prefix, _ = self.install_and_move()
        shutil.copytree(PROJECTS / "cmake", self.folder / "my project")
        self.command("cmake", "-S", "my project", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
        for expected in ["0 2 4 2 0 area 8\n", "0 4 4 4 0 area 8\n"]:
            self.command("cmake", "--build", "out")
            self.assertEqual(self.command("out/smoothing", backend="cpu").stdout, expected)
            self.edit("my project/weights.h", "0.25f", "0.5f")

    def test_tarball_needs_no_generators(self):
        self.make_in_checkout("dist")
        name = "-".join(self.skc("--version").stdout.split())
        self.command("tar", "xf", harness.BUILD / f"{name}.tar.gz")
        words = ["install", f"PREFIX={self.folder}/usr", "RE2C=false", "BISON=false"]
        self.command("make", "-C", name, *words, env=QUICK)
        shutil.rmtree(self.folder / name)
        self.expect_corrected_picture(self.folder / "usr/bin/skc")

    @harness.needs("git", "re2c", "bison")
    def test_pip_from_a_git_url(self):
        if not (harness.ROOT / ".git").exists():
            self.skipTest("needs a git checkout")
        pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-cache-dir"]
        self.command(*pip, "--target", "site", f"git+file://{harness.ROOT}", env=QUICK)
        self.command(sys.executable, "-c", "import sk", env={"PYTHONPATH": "site"})
        self.expect_corrected_picture(self.folder / "site/sk/bin/skc")
