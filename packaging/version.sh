#!/usr/bin/env bash
# Prints the version, in a form that dpkg sorts by age: 1.2.0 or 1.2.0~rc1 at a tag,
# 1.2.0+TIME.gCOMMIT after it, and 0.0.0+TIME.gCOMMIT before the first.
set -euo pipefail
cd "$(dirname "$0")/.."

# git archive fills this in; see .gitattributes.
stamp='$Format:%ct %h %(describe:tags,match=v[0-9]*)$'
if [[ $stamp == '$'* ]]; then
	[[ -e .git ]] || { echo 0.0.0+unknown && exit; }
	format=${stamp#*:}
	stamp=$(git log -1 --no-show-signature --format="${format%?}")
fi
read -r time commit described <<<"$stamp"

tag=${described%-*-g*}
version=${tag:-v0.0.0}
version=$(tr - '~' <<<"${version#v}")
if [[ -z $tag || $tag != "$described" ]]; then
	version+=+$(date -u -d "@$time" +%Y%m%d%H%M%S).g$commit
fi
if [[ -e .git && -n $(git status --porcelain --untracked-files=no) ]]; then
	version+=+dirty
fi
echo "$version"
