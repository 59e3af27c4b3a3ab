#!/usr/bin/env bash
# Usage: pack.sh EXTENSION FOLDER
# Makes the npm package in FOLDER. It needs node on PATH, and `npm ci` run here before.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
extension=$1 folder=$(realpath -m "$2")
stage=$(mktemp -d)
trap 'rm -r "$stage"' EXIT

"$here/node_modules/.bin/tsc" --project "$here" --outDir "$stage/lib"
strip -o "$stage/lib/lockgraph.so" "$extension"
cp "$here/../../docs/node.md" "$stage/README.md"
# The extension is built for one processor.
node -p 'JSON.stringify({ ...require(process.argv[1]), cpu: [process.arch] }, null, 2)' \
  "$here/package.json" >"$stage/package.json"
mkdir -p "$folder"
cd "$stage"
npm pack --loglevel=error --pack-destination "$folder"
