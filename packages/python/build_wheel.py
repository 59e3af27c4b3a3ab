"""The build back end: setuptools, with the extension built by CMake. CMAKE_ARGS adds options.

LOCKGRAPH_PREBUILT names a folder whose files take the place of that build.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import build_sdist as build_sdist  # noqa: F401
from setuptools.command.build import build
from setuptools.command.build_py import build_py

BUILD = Path("build-wheel")
[VERSION] = re.findall(r"project\(lockgraph VERSION (\S+)", Path("CMakeLists.txt").read_text())


def build_wheel(wheel_directory: str, config_settings: Any = None,
                metadata_directory: str | None = None) -> str:
    # SQLite loads the file, not Python, so one wheel serves every Python on its platform.
    platform = {"--build-option": [f"--plat-name={sysconfig.get_platform()}"]}
    return build_meta.build_wheel(wheel_directory, {**platform, **(config_settings or {})})


class Build(build):
    def initialize_options(self) -> None:
        super().initialize_options()
        self.build_base = str(BUILD)


class BuildWithExtension(build_py):
    def get_source_files(self) -> list[str]:
        extension = [str(path) for path in Path("ext").rglob("*") if path.is_file()]
        recipes = ["CMakeLists.txt", "packages/install.cmake", "packages/python/build_wheel.py"]
        return [*super().get_source_files(), *extension, *recipes]

    def run(self) -> None:
        package = Path(self.build_lib, "lockgraph")
        # It may hold the extension of another platform.
        shutil.rmtree(package, ignore_errors=True)
        super().run()
        if prebuilt := os.environ.get("LOCKGRAPH_PREBUILT"):
            shutil.copytree(prebuilt, package, dirs_exist_ok=True)
            return
        folder = BUILD / "cmake"
        options = shlex.split(os.environ.get("CMAKE_ARGS", ""))
        unity = ["-DCMAKE_UNITY_BUILD=ON", "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0"]
        subprocess.run(["cmake", "-B", str(folder), *unity, *options], check=True)
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(min(os.cpu_count() or 1, 4)))
        subprocess.run(["cmake", "--build", str(folder), "-j", jobs, "-t", "lockgraph"], check=True)
        for extension in folder.glob("lockgraph.*"):
            shutil.copy(extension, package)
