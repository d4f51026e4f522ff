"""The PEP 517 back end: runs make and packs what it built. It needs nothing from an index."""

import base64
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

METADATA = """\
Metadata-Version: 2.1
Name: skc
Version: {version}
Summary: Stream kernels for CUDA, OpenCL and the CPU, called on NumPy arrays and DLPack tensors
License: MIT
Requires-Python: >=3.10
Requires-Dist: numpy
"""
WHEEL = "Wheel-Version: 1.0\nGenerator: skc\nRoot-Is-Purelib: false\nTag: {tag}\n"
ENTRY_POINTS = "[console_scripts]\nskc = sk.__main__:main\n"


def _release() -> str:
    match = re.search(r'#define SK_VERSION "(.*)"', Path("runtime/include/sk.h").read_text())
    assert match
    return match[1]


def _tag() -> str:
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    return f"{python}-{python}{sys.abiflags}-{re.sub('[-.]', '_', sysconfig.get_platform())}"


def _make(*words: str) -> None:
    subprocess.run(["make", f"-j{os.cpu_count() or 1}", *words], check=True)


def _record(tree: Path, path: Path) -> str:
    content = path.read_bytes()
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{path.relative_to(tree)},sha256={digest},{len(content)}\n"


def _files(tree: Path) -> list[Path]:
    return sorted(path for path in tree.rglob("*") if path.is_file())


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    name = f"skc-{_release()}"
    wheel = f"{name}-{_tag()}.whl"
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder)
        _make("python-package", f"PYTHON={sys.executable}", f"PYTHON_PACKAGE={tree / 'sk'}")
        info = tree / f"{name}.dist-info"
        info.mkdir()
        shutil.copy("LICENSE", info)
        (info / "METADATA").write_text(METADATA.format(version=_release()))
        (info / "WHEEL").write_text(WHEEL.format(tag=_tag()))
        (info / "entry_points.txt").write_text(ENTRY_POINTS)
        records = "".join(_record(tree, path) for path in _files(tree))
        (info / "RECORD").write_text(f"{records}{info.name}/RECORD,,\n")
        with zipfile.ZipFile(Path(wheel_directory, wheel), "w", zipfile.ZIP_DEFLATED) as archive:
            for path in _files(tree):
                archive.write(path, path.relative_to(tree))
    return wheel


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    _make("dist")
    tarball = Path(os.environ.get("BUILD", "build"), f"skc-{_release()}.tar.gz")
    return Path(shutil.copy(tarball, sdist_directory)).name
