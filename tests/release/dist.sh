#!/bin/sh
# Builds a release, for `make dist`:  dist.sh VERSION FOLDER OS-ARCH...
# The tarball holds the files that git tracks, any new Go files, and in libexec/ the binaries built from just those.
# The one in galaxy/ has the same name, as Galaxy demands, but only linux-amd64's binaries and no Go tests,
# to fit Galaxy's 20 MB. On other platforms it builds with Go, or names the full tarball.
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

# build PLATFORM
build() {
	echo "Building for $1" >&2
	make -s -C "$stage/collection" binaries PLATFORM="$1" VERSION="$version" LIBEXEC=libexec
}

# pack FOLDER: writes the staged collection's tarball there, and the checksums of all that the folder then holds.
pack() {
	LC_ALL=C.UTF-8 ansible-galaxy collection build --output-path "$1" "$stage/collection" </dev/null >"$stage/log" 2>&1 ||
		{ cat "$stage/log" >&2 && exit 1; }
	if command -v sha256sum >/dev/null; then
		(cd "$1" && sha256sum fleet-vms-* >SHA256SUMS)
	else
		(cd "$1" && shasum -a 256 fleet-vms-* >SHA256SUMS)
	fi
}

for platform; do
	build "$platform"
	cp "$stage/collection/libexec/fleet-vms-$platform" "$stage/release/"
done
pack "$stage/release"

# Galaxy takes 20 MB, which is room for one platform. The source stays, so that Go can build for any other.
[ -e "$stage/collection/libexec/fleet-vms-linux-amd64" ] || build linux-amd64
find "$stage/collection/libexec" -type f ! -name '*-linux-amd64' -delete
find "$stage/collection" \( -name '*_test.go' -o -name testdata \) -prune -exec rm -r {} +
pack "$stage/galaxy"

mkdir -p "$out/galaxy"
mv -f "$stage"/release/* "$out/"
mv -f "$stage"/galaxy/* "$out/galaxy/"
cat "$out/SHA256SUMS"
sed 's|  |  galaxy/|' "$out/galaxy/SHA256SUMS"
if [ "$(wc -c <"$out/galaxy/fleet-vms-$version.tar.gz")" -gt 20000000 ]; then
	echo "The tarball for Galaxy is over its 20 MB. Leave the simulator out of it, or shrink the binary." >&2
	exit 1
fi
grep -q '^repository:' galaxy.yml ||
	echo "Before you publish, add a repository to galaxy.yml and build again: Galaxy requires one." >&2
