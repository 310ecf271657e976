#!/usr/bin/env bash
# Copies the licences and notices of all that the binary for $GOOS includes.
# Usage: scripts/licenses.sh DIR
set -euo pipefail
mkdir -p "${1:?usage: scripts/licenses.sh DIR}"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."

# copy FILE NAME uses cat, because files in the module cache are read-only.
copy() {
	mkdir -p "$(dirname "$out/$2")"
	cat "$1" >"$out/$2"
}

copy "$(go env GOROOT)/LICENSE" go/LICENSE
copy web/NOTICE console/NOTICE
go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/halfpast | sort -u |
	while read -r module dir; do
		# At any depth: a module may carry a copy of another's code.
		find "$dir" -type f \( -name 'LICEN[CS]E*' -o -name 'COPYING*' -o -name 'NOTICE*' \) |
			while read -r file; do copy "$file" "$module${file#"$dir"}"; done
	done
