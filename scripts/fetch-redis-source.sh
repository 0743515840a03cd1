#!/bin/sh
# Usage: fetch-redis-source.sh DIR
# Unpacks the distribution's source package of Redis into DIR.
# apt gets its own lists in a temporary folder, so this needs no root and changes nothing on the system.
set -eu

if ! command -v apt-get >/dev/null; then
	echo "This needs apt. Elsewhere, unpack the source of your Redis's version into $1." >&2
	exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/sources" "$work/lists/partial" "$work/redis"
for list in /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources /etc/apt/sources.list.d/ubuntu.sources; do
	[ ! -f "$list" ] || sed 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$list" >"$work/sources/${list##*/}"
done

private_apt() {
	apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$work/sources" \
		-o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)" "$@"
}
private_apt update
(cd "$work" && private_apt source --download-only redis)

tar -xf "$work"/redis_*.orig.tar.* -C "$work/redis" --strip-components 1
mkdir -p "$(dirname "$1")"
mv "$work/redis" "$1"
