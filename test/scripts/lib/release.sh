# What the scripts that make a release share.
# shellcheck shell=bash

source "$(dirname "${BASH_SOURCE[0]}")/packages.sh"

cd "$CHECKOUT" || exit
umask 022

# control_value NAME
control_value() {
	sed -n "s/^$1 *= *'\(.*\)'.*/\1/p" cdc_apply.control
}

VERSION=$(control_value default_version)
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT

# archive_sources FORMAT: the files as they are now, without what git ignores.
# A repository of its own lets this work in an unpacked release too.
archive_sources() (
	export GIT_DIR=$WORK/git GIT_WORK_TREE=$CHECKOUT

	need_commands git
	git init -q
	git ls-files -z --others --exclude-standard -- dbt docs expected sql src test \
		cdc_apply.control LICENSE Makefile META.json README.md \
		'.clang-*' .editorconfig .gitignore '.perl*rc' | git update-index -z --add --stdin
	git archive --format="$1" --prefix="cdc_apply-$VERSION/" "$(git write-tree)"
)
