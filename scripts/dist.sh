#!/usr/bin/env bash
# Builds a release archive for each platform, and their checksums, in dist/.
# Usage: scripts/dist.sh VERSION OS/ARCH...
set -euo pipefail
cd "$(dirname "$0")/.."

version=${1:?usage: scripts/dist.sh VERSION OS/ARCH...}
shift
export CGO_ENABLED=0 GOFLAGS="${GOFLAGS:-} -trimpath"

# stage DIR fills DIR with what is shipped for $GOOS and $GOARCH.
stage() {
	go build -ldflags "-s -w -X main.version=$version" -o "$1/" ./cmd/halfpast
	cp LICENSE NOTICE "$1"
	scripts/licenses.sh "$1/licenses"
}

rm -rf dist
for platform in "$@"; do
	name=halfpast_${version}_${platform/\//_}
	echo "$name"
	GOOS=${platform%/*} GOARCH=${platform#*/} stage "dist/$name"
	case $platform in
	windows/*) (cd dist && zip -qr "$name.zip" "$name") ;;
	*) tar -C dist -czf "dist/$name.tar.gz" "$name" ;;
	esac
	rm -r "dist/$name"
done
cd dist
shasum -a 256 halfpast_* >checksums.txt
