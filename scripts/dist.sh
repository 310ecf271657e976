#!/usr/bin/env bash
# Builds a release archive for each platform, and their checksums, in dist/.
# Usage: scripts/dist.sh VERSION OS/ARCH...
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."

version=${1:?usage: scripts/dist.sh VERSION OS/ARCH...}
shift
export CGO_ENABLED=0 GOFLAGS=-trimpath

# copy_licenses FROM TO
copy_licenses() {
	local file
	for file in "$1"/{LICEN[CS]E,COPYING,NOTICE}*; do
		mkdir -p "$2"
		cat "$file" >"$2/${file##*/}"
	done
}

# stage DIR fills DIR with what is shipped for $GOOS and $GOARCH.
stage() {
	local module dir
	# Schedules need time zones, which Windows and slim containers lack.
	go build -tags timetzdata -ldflags "-s -w -X main.version=$version" -o "$1/" ./cmd/halfpast
	cp LICENSE NOTICE "$1"
	copy_licenses "$(go env GOROOT)" "$1/licenses/go"
	copy_licenses web "$1/licenses/console"
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/halfpast | sort -u |
		while read -r module dir; do copy_licenses "$dir" "$1/licenses/$module"; done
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
