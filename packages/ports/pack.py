"""Usage: pack.py TARGET BUILD TOOLS FOLDER

Makes a target's wheel, npm package and archive in FOLDER, from its cross-build in BUILD.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from notices import notices_for

ROOT = Path(__file__).resolve().parents[2]


class Target(NamedTuple):
    wheel_tag: str
    ending: str
    npm: dict[str, list[str]]


def linux(cpu: str, libc: str) -> dict[str, list[str]]:
    return {"os": ["linux"], "cpu": [cpu], "libc": [libc]}


TARGETS = {
    "linux-x86_64": Target("manylinux2014_x86_64", "so", linux("x64", "glibc")),
    "linux-aarch64": Target("manylinux2014_aarch64", "so", linux("arm64", "glibc")),
    "musl-x86_64": Target("musllinux_1_2_x86_64", "so", linux("x64", "musl")),
    "windows-x86_64": Target("win_amd64", "dll", {"os": ["win32"], "cpu": ["x64"]}),
    "macos-aarch64": Target("macosx_13_0_arm64", "dylib", {"os": ["darwin"], "cpu": ["arm64"]}),
    "macos-x86_64": Target("macosx_13_0_x86_64", "dylib", {"os": ["darwin"], "cpu": ["x64"]}),
}


def pack(name: str, build: Path, tools: Path, folder: Path, scratch: Path) -> None:
    target = TARGETS[name]
    files = scratch / "files"
    files.mkdir()
    shutil.copy(build / f"lockgraph.{target.ending}", files)
    (files / "NOTICES.txt").write_text(notices_for(name, tools))

    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", str(folder),
         f"--config-setting=--build-option=--plat-name={target.wheel_tag}"],
        cwd=ROOT, env={**os.environ, "LOCKGRAPH_PREBUILT": str(files)}, stdout=subprocess.DEVNULL,
        check=True)

    subprocess.run([ROOT / "packages/node/pack.sh", files, scratch, json.dumps(target.npm)],
                   stdout=subprocess.DEVNULL, check=True)
    [package] = scratch.glob("*.tgz")
    stem = f"{package.stem}-{name}"
    shutil.move(package, folder / f"{stem}.tgz")

    top = files.rename(scratch / stem)
    is_windows = target.ending == "dll"
    shutil.copy(build / "bin" / ("lockgraph.exe" if is_windows else "lockgraph"),
                make_folder(top / "bin"))
    shutil.copy(ROOT / "README.md", top)
    for subfolder in "docs", "sql":
        shutil.copytree(ROOT / subfolder, top / subfolder)
    shutil.make_archive(str(folder / stem), "zip" if is_windows else "xztar", scratch, stem,
                        owner="root", group="root")


def make_folder(path: Path) -> Path:
    path.mkdir(parents=True, exist_ok=True)
    return path


def main(name: str, build: str, tools: str, folder: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        pack(name, Path(build), Path(tools), make_folder(Path(folder).resolve()), Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
