#!/usr/bin/env bash
# Usage: wine.sh PROGRAM ARGUMENT...
# Runs a Windows program, with the Python and the SQLite that suites.sh installs on its PATH.
set -euo pipefail
tools=$(realpath "$(dirname "$0")/../../build-newest")
export WINEPREFIX=$tools/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe='
export WINEPATH="Z:$tools/windows;Z:$tools/windows/Library/bin" LC_ALL=C.UTF-8 PYTHONUTF8=1
# Wine's programs cannot write to every kind of Linux file, but can to a pipe.
wine "$@" </dev/null 2>&1 | cat
