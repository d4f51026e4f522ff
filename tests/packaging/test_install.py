"""Installing, and using the installation from projects outside the checkout."""

import os
import shutil

import harness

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
