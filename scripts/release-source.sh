#!/usr/bin/env bash
# Unpacks the source of the first release into a cache, and prints the directory.
# Exits with 3 where git's history does not have it, as in a source archive.
set -euo pipefail
cd "$(dirname "$0")/.."

release=d91f067
dir=${XDG_CACHE_HOME:-$HOME/.cache}/halfpast-test/release-$release

if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
	echo "The first release is the commit $release, which only a full git clone has." >&2
	exit 3
fi
if [[ ! -d $dir/source ]]; then
	mkdir -p "$dir"
	staging=$(mktemp -d "$dir/staging.XXXXXX")
	trap 'rm -rf "$staging"' EXIT
	git archive --prefix=source/ "$release" | tar -x -C "$staging"
	# The move is atomic, and fails only if another run has just made the same one.
	mv "$staging/source" "$dir/" 2>/dev/null || [[ -d $dir/source ]]
fi
echo "$dir/source"
