# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Build the binary from the collection's own source, for an install that came without one.

It imports nothing of Ansible's, since scripts/fleet-vms runs it with whatever python3 is on PATH.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping

SOURCE_FILES = ("go.mod", "go.sum")
SOURCE_FOLDERS = ("modules", "internal", "collection")


class BuildError(Exception):
    """There is no binary, and none could be built. The message says what to do."""


def built(collection: str, platform: str, env: Mapping[str, str], progress: Callable[[str], None]) -> str:
    """Return the cached binary for this very source, building it first if need be."""
    cache = env.get("XDG_CACHE_HOME") or os.path.join(env.get("HOME") or os.path.expanduser("~"), ".cache")
    folder = os.path.abspath(os.path.join(cache, "fleet-vms", "bin"))
    binary = os.path.join(folder, f"fleet-vms-{_version(collection)}-{platform}-{_source_hash(collection)}")
    if os.path.exists(binary):
        return binary

    go = shutil.which("go", path=env.get("PATH"))
    if go is None:
        raise BuildError(
            f"This copy of fleet.vms has no binary for {platform}, and Go is not on PATH to build one. "
            f"{_which_tarball(collection)} Or install Go, or set FLEET_VMS_BINARY."
        )
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with open(os.path.join(folder, "lock"), "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not os.path.exists(binary):
                progress(f"Building fleet-vms into {folder}. This happens once, and takes a minute or two.")
                _build(go, collection, binary, env, lock.fileno())
    except OSError as error:
        raise BuildError(
            f"Cannot build fleet-vms in {folder}: {error.strerror}. Set XDG_CACHE_HOME to a folder that you can write."
        ) from None
    return binary


def _build(go: str, collection: str, binary: str, env: Mapping[str, str], lock: int) -> None:
    """Build under another name and then rename, so that a build cut short is never taken for a binary."""
    partial = binary + ".partial"
    done = subprocess.run(
        [
            go,
            "build",
            "-trimpath",
            "-buildvcs=false",
            f"-ldflags=-s -w -X main.version={_version(collection)}",
            "-o",
            partial,
            "./modules",
        ],
        cwd=collection,
        env={**env, "CGO_ENABLED": "0", "GOWORK": "off", "GOOS": "", "GOARCH": ""},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        pass_fds=[lock],  # A build that outlives Ansible keeps the lock.
        check=False,
    )
    if done.returncode != 0:
        last_words = "\n".join(done.stderr.decode(errors="replace").splitlines()[-15:])
        raise BuildError(
            f"Go could not build fleet-vms:\n{last_words}\nMend that, or do without Go. {_which_tarball(collection)}"
        )
    os.replace(partial, binary)


def _which_tarball(collection: str) -> str:
    """Name the tarball that needs no Go. It has the name and the version of Galaxy's, hence --force."""
    return (
        "Install the release tarball for Linux and macOS on amd64 and arm64, as Galaxy's has linux-amd64 alone: "
        f"`ansible-galaxy collection install --force dist/fleet-vms-{_version(collection)}.tar.gz`, "
        "which `make dist` writes in a clone."
    )


def _version(collection: str) -> str:
    """Return the collection's version. An install swaps galaxy.yml for MANIFEST.json."""
    manifest = os.path.join(collection, "MANIFEST.json")
    with open(
        manifest if os.path.exists(manifest) else os.path.join(collection, "galaxy.yml"), encoding="utf-8"
    ) as file:
        found = re.search(r'\bversion"?: "?([\w.+-]+)', file.read())
    return found[1] if found else "unknown"


def _source_hash(collection: str) -> str:
    digest = hashlib.sha256()
    for path in sorted(_sources(collection)):
        with open(path, "rb") as source:
            digest.update(
                os.fsencode(os.path.relpath(path, collection)) + b"\0" + hashlib.sha256(source.read()).digest()
            )
    return digest.hexdigest()[:20]


def _sources(collection: str) -> Iterator[str]:
    for name in SOURCE_FILES:
        yield os.path.join(collection, name)
    for top in SOURCE_FOLDERS:
        for folder, folders, names in os.walk(os.path.join(collection, top)):
            folders[:] = [name for name in folders if name not in ("testdata", ".terraform")]
            paths = (os.path.join(folder, name) for name in names if not name.endswith("_test.go"))
            yield from filter(os.path.isfile, paths)


def _main(collection: str, platform: str) -> None:
    """Hand the binary's path to scripts/fleet-vms."""
    try:
        print(built(collection, platform, os.environ, lambda line: print(line, file=sys.stderr)))
    except BuildError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    _main(*sys.argv[1:])
