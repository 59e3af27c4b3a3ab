#!/usr/bin/env bash
# Usage: pack.sh EXTENSION FOLDER [PLATFORM]
# Makes the npm package in FOLDER. It needs node on PATH, and `npm ci` run here before. For another
# platform, EXTENSION is a folder of stripped files, and PLATFORM has package.json's fields as JSON.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
extension=$1 folder=$(realpath -m "$2")
stage=$(mktemp -d)
trap 'rm -r "$stage"' EXIT

"$here/node_modules/.bin/tsc" --project "$here" --outDir "$stage/lib"
if (($# == 3)); then
  cp "$extension"/* "$stage/lib"
else
  strip -o "$stage/lib/lockgraph.so" "$extension"
fi
cp "$here/../../docs/node.md" "$stage/README.md"
# The extension is built for one processor.
node -p 'JSON.stringify({ ...require(process.argv[1]), cpu: [process.arch],
  ...JSON.parse(process.argv[2]) }, null, 2)' "$here/package.json" "${3:-"{}"}" >"$stage/package.json"
mkdir -p "$folder"
cd "$stage"
npm pack --loglevel=error --pack-destination "$folder"
