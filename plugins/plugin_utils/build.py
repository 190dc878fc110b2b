# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Build the binary from the collection's own source, for an install that came without one."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping

from ansible.errors import AnsibleError

SOURCE_FILES = ("go.mod", "go.sum")
SOURCE_FOLDERS = ("modules", "internal", "collection")


def built(collection: str, platform: str, env: Mapping[str, str], progress: Callable[[str], None]) -> str:
    """Return the cached binary for this very source, building it first if need be."""
    cache = env.get("XDG_CACHE_HOME") or os.path.join(env.get("HOME") or os.path.expanduser("~"), ".cache")
    folder = os.path.abspath(os.path.join(cache, "fleet-vms", "bin"))
    binary = os.path.join(folder, f"fleet-vms-{_version(collection)}-{platform}-{_source_hash(collection)}")
    if os.path.exists(binary):
        return binary

    go = shutil.which("go", path=env.get("PATH"))
    if go is None:
        raise AnsibleError(
            f"This copy of fleet.vms has no binary for {platform}, and Go is not on PATH to build one. "
            "Install the release tarball, which holds the binaries, or install Go, or set FLEET_VMS_BINARY."
        )
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with open(os.path.join(folder, "lock"), "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not os.path.exists(binary):
                progress(f"Building fleet-vms into {folder}. This happens once, and takes a minute or two.")
                _build(go, collection, binary, env, lock.fileno())
    except OSError as error:
        raise AnsibleError(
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
        raise AnsibleError(
            f"Go could not build fleet-vms:\n{last_words}\n"
            "Mend that, or install the release tarball, which needs no Go."
        )
    os.replace(partial, binary)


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
