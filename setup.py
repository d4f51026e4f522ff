"""Has setuptools take the package and the source tree from make, which alone knows their parts."""

import os
import re
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist


def make(*words: str) -> None:
    subprocess.run(["make", f"-j{len(os.sched_getaffinity(0))}", *words], check=True)


class BuildPackage(build_ext):
    def run(self) -> None:
        if self.inplace:
            sys.exit(
                "skc cannot be installed as editable; run `make python-package`, and put build/python on PYTHONPATH"
            )
        package = Path(self.build_lib, "sk")
        make("python-package", f"PYTHON={sys.executable}", f"PYTHON_PACKAGE={package}")


class BuildSource(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        make("source-tree", f"SOURCE_TREE={base_dir}")


setup(
    version=re.findall(r'#define SK_VERSION "(.*)"', Path("runtime/include/sk.h").read_text())[0],
    ext_modules=[Extension("sk._native", sources=[])],
    cmdclass={"build_ext": BuildPackage, "sdist": BuildSource},
)
