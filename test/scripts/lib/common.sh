# What every script needs.  Sourced, like the rest of this directory.
# shellcheck shell=bash

set -euo pipefail

CHECKOUT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../..")

# These scripts run make themselves, and their caller's flags are not meant for it.
unset MAKEFLAGS MAKELEVEL MFLAGS

say() {
	printf '%s\n' "$*" >&2
}

die() {
	say "error: $*"
	exit 1
}

# contains WORD LIST...
contains() {
	[[ " ${*:2} " == *" $1 "* ]]
}

# project_files PATTERN: files of the checkout, relative to it, without build
# products.  Not by git, so that it works in an unpacked release.
project_files() {
	(cd "$CHECKOUT" && find . \( -name .git -o -path ./.build -o -path ./test/output \) -prune -o \
		-type f -name "$1" ! -name '*.[od]' ! -name '*.so' -printf '%P\n' | sort)
}

# summarize: add up lines of "passed failed skipped" from stdin.  Succeeds only
# if something ran and nothing failed.
summarize() {
	local passed=0 failed=0 skipped=0 p f s note=

	while read -r p f s; do
		passed=$((passed + p)) failed=$((failed + f)) skipped=$((skipped + s))
	done
	((skipped == 0)) || note=", $skipped skipped"
	echo "$passed passed, $failed failed$note"
	((failed == 0 && passed + skipped > 0))
}
