"""The licences of the libraries that a cross-build links in, as their packages state them."""

from pathlib import Path

DEBIAN = Path("/usr/share/doc")


def notices_for(target: str, tools: Path) -> str:
    zig = tools / "zig/lib/zig"
    files = {
        "nlohmann/json": DEBIAN / "nlohmann-json3-dev/copyright",
        "CLI11, in the lockgraph program": DEBIAN / "libcli11-dev/copyright",
    }
    if target.startswith("windows"):
        files["The MinGW-w64 runtime and winpthreads"] = DEBIAN / "mingw-w64-common/copyright"
    else:
        files |= {name: zig / folder / "LICENSE.TXT" for name, folder in [
            ("libc++", "libcxx"), ("libc++abi", "libcxxabi"), ("libunwind", "libunwind")]}
    if target.startswith("musl"):
        files["musl, in the lockgraph program"] = zig / "libc/musl/COPYRIGHT"

    parts = ["lockgraph contains the libraries below. It also contains Boost (Boost Software\n"
             "License 1.0), SQLite (public domain) and the compiler's own runtime, whose terms\n"
             "ask for no notice in a binary.\n"]
    parts += [f"===== {name} =====\n\n{path.read_text()}" for name, path in files.items()]
    return "\n\n".join(parts)
