#!/bin/sh
# Builds a release, for `make dist`:  dist.sh VERSION FOLDER OS-ARCH...
# The tarball holds the files that git tracks, any new Go files, and in libexec/ the binaries built from just those.
set -eu

version=$1
mkdir -p "$2"
out=$(cd "$2" && pwd)
shift 2
cd "$(dirname "$0")/../.."
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
trap 'exit 1' INT TERM

{ git ls-files -z && git ls-files -z --others --exclude-standard '*.go'; } >"$stage/files"
mkdir -p "$stage/collection/libexec" "$stage/release"
tar -cf "$stage/source.tar" --null -T "$stage/files"
tar -xf "$stage/source.tar" -C "$stage/collection"

for platform; do
	echo "Building for $platform" >&2
	make -s -C "$stage/collection" binaries PLATFORM="$platform" VERSION="$version" LIBEXEC=libexec
	cp "$stage/collection/libexec/fleet-vms-$platform" "$stage/release/"
done

LC_ALL=C.UTF-8 ansible-galaxy collection build --output-path "$stage/release" "$stage/collection" </dev/null >"$stage/log" 2>&1 ||
	{ cat "$stage/log" >&2 && exit 1; }

cd "$stage/release"
if command -v sha256sum >/dev/null; then
	sha256sum fleet-vms-* >SHA256SUMS
else
	shasum -a 256 fleet-vms-* >SHA256SUMS
fi
mv -f ./* "$out/"
cat "$out/SHA256SUMS"
