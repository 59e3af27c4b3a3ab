"""Builds the extension with CMake and puts it in the wheel. CMAKE_ARGS adds options for CMake."""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

BUILD = Path("build-wheel")
[VERSION] = re.findall(r"project\(lockgraph VERSION (\S+)", Path("CMakeLists.txt").read_text())


class BuildWithExtension(build_py):
    def run(self) -> None:
        super().run()
        folder = BUILD / "cmake"
        options = shlex.split(os.environ.get("CMAKE_ARGS", ""))
        unity = ["-DCMAKE_UNITY_BUILD=ON", "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0"]
        subprocess.run(["cmake", "-B", str(folder), *unity, *options], check=True)
        jobs = str(len(os.sched_getaffinity(0)))
        subprocess.run(["cmake", "--build", str(folder), "-j", jobs, "-t", "lockgraph"], check=True)
        shutil.copy(folder / "lockgraph.so", Path(self.build_lib, "lockgraph"))


setup(
    version=VERSION,
    cmdclass={"build_py": BuildWithExtension},
    # SQLite loads the file, not Python, so one wheel serves every Python on its platform.
    options={"build": {"build_base": str(BUILD)},
             "bdist_wheel": {"plat_name": sysconfig.get_platform()}},
)
