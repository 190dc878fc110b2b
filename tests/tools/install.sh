#!/bin/sh
# Installs the named tools into .tools, unless they are there already:
#
#   go  tofu-1.11.5  tofu-1.9.1  ansible-2.16  ansible-2.20  lint  postgres  pgbouncer  minio  openssh  actionlint
#   sanity-2.16  sanity-2.20   ansible-test, with the checkers that it would fetch
#   ansible   any ansible-core that the collection supports
#   proxmox   the bpg/proxmox provider, in .tools/mirror
#   mirror    that, and the local and random providers
#
# It takes what is on PATH if the version fits, else conda-forge's build through
# micromamba, else what pip, Go, apt or tofu itself can install. Those fallbacks have not been run.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
tools=${FLEET_TOOLS_DIR:-$(dirname "$(dirname "$here")")/.tools}
mirror=$tools/mirror/registry.opentofu.org # a folder's name: the default host in a provider's source

GO=1.26
PYTHON=3.14
ANSIBLE_OLD=2.16.3
ANSIBLE_NEW=2.20.3
ANSIBLE_EXTRAS="ansible==13.4.0 ansible-lint==26.3.0 molecule==25.12.0"
GOLANGCI=2.12.2
RUFF=0.16.9
MYPY=2.3.0
SHELLCHECK=0.11.0
ACTIONLINT=1.7.12
MINIO=2025.01.20.14.49.07
OPENSSH=10
LOCAL=2.9.0
RANDOM_PROVIDER=3.9.0

die() {
	echo "$*" >&2
	exit 1
}

has() { command -v "$1" >/dev/null 2>&1; }

# says PROGRAM TEXT: the program is on PATH, from outside .tools, and its version has that text.
says() {
	has "$1" || return 1
	case $(command -v "$1") in "$tools"/*) return 1 ;; esac
	LC_ALL=C.UTF-8 "$1" --version </dev/null 2>/dev/null | grep -qF -- "$2"
}

# link PROGRAM...: takes programs from PATH into $dir.
link() {
	mkdir -p "$dir/bin"
	for program; do
		if has "$program"; then ln -sf "$(command -v "$program")" "$dir/bin/$program"; fi
	done
}

conda() {
	has micromamba && rm -rf "$dir" && micromamba create -q -y -p "$dir" --override-channels -c conda-forge "$@" >&2
}

pip() {
	has python3 && rm -rf "$dir" && python3 -m venv "$dir" && "$dir/bin/pip" install -q "$@"
}

apt() {
	[ "$(id -u)" = 0 ] && has apt-get && apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$@"
}

# once NAME PINS COMMAND...: fills .tools/NAME, as $dir, unless it holds these pins.
# The stamp comes last, so an install that was cut short is done again.
once() {
	dir=$tools/$1 pins=$2
	shift 2
	[ "$(cat "$dir/.pins" 2>/dev/null)" != "$pins" ] || return 0
	echo "Installing $pins into $dir" >&2
	rm -rf "$dir"
	"$@"
	echo "$pins" >"$dir/.pins"
}

get_go() {
	conda "go-nocgo=$GO" || die "Go is missing: put Go $GO or later, or micromamba, on PATH."
}

get_tofu() {
	if says tofu "v$1"; then
		link tofu
	else
		conda "opentofu=$1" || die "OpenTofu $1 is missing: put it, or micromamba, on PATH and run: $0 tofu-$1"
	fi
}

# get_ansible VERSION [PACKAGE...]
get_ansible() {
	core=$1
	shift
	if says ansible-playbook "core ${core%.*}." && { [ $# = 0 ] || { says ansible-lint ansible-lint && says molecule molecule; }; }; then
		link ansible ansible-config ansible-doc ansible-galaxy ansible-inventory ansible-playbook ansible-test ansible-vault ansible-lint molecule
	else
		conda "python=$PYTHON" "ansible-core==$core" "$@" || pip "ansible-core==$core" "$@" ||
			die "ansible-core $core is missing: put micromamba on PATH, or a python3 with venv that this release supports."
	fi
}

get_lint() {
	if says golangci-lint " $GOLANGCI " && says ruff "$RUFF" && says mypy "$MYPY" && says shellcheck "$SHELLCHECK"; then
		link golangci-lint ruff mypy shellcheck
	elif ! conda "golangci-lint==$GOLANGCI" "ruff==$RUFF" "mypy==$MYPY" "shellcheck==$SHELLCHECK"; then
		pip "ruff==$RUFF" "mypy==$MYPY" || die "ruff and mypy are missing: put micromamba, or a python3 with venv, on PATH."
		has shellcheck || apt shellcheck || die "shellcheck is missing: put it, or micromamba, on PATH."
		link shellcheck
		GOBIN=$dir/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$GOLANGCI"
	fi
}

# With what it checks a workflow's scripts with, and what the manual's workflow runs.
get_actionlint() {
	conda "actionlint==$ACTIONLINT" "shellcheck==$SHELLCHECK" jq curl && return
	GOBIN=$dir/bin go install "github.com/rhysd/actionlint/cmd/actionlint@v$ACTIONLINT"
	{ has shellcheck && has jq && has curl; } || apt shellcheck jq curl ||
		die "shellcheck, jq or curl is missing: put them, or micromamba, on PATH."
	link shellcheck jq curl
}

# get_sanity VERSION PYTHON PYLINT. conda-forge has no antsibull-docs-parser, which validate-modules needs.
get_sanity() {
	conda "python=$2" "ansible-core==$1" "pylint=$3" pycodestyle=2.14 voluptuous=0.16 yamllint=1.38 "shellcheck==$SHELLCHECK" ||
		pip "ansible-core==$1" "pylint==$3.*" "pycodestyle==2.14.*" voluptuous yamllint antsibull-docs-parser ||
		die "ansible-test $1 is missing: put micromamba on PATH, or a python3 with venv that this release supports."
}

# nss_wrapper gives sshd a user that the machine does not have.
get_openssh() {
	conda "openssh=$OPENSSH" nss_wrapper || conda "openssh=$OPENSSH" || { has sshd && link ssh ssh-keygen sshd; } ||
		die "OpenSSH's server is missing: put sshd, or micromamba, on PATH."
}

has_postgres() {
	for program in "$(command -v initdb)" /usr/lib/postgresql/*/bin/initdb; do
		if [ -x "$program" ]; then return 0; fi
	done
	return 1
}

get_postgres() {
	conda "postgresql=17" || { apt postgresql && mkdir -p "$dir"; } ||
		die "PostgreSQL is missing: install its server (on Debian: apt install postgresql), or put micromamba on PATH."
}

# Debian puts it in /usr/sbin, which a user's PATH may lack.
has_pgbouncer() { has pgbouncer || [ -x /usr/sbin/pgbouncer ]; }

get_pgbouncer() {
	apt pgbouncer || die "PgBouncer is missing: install it (on Debian: apt install pgbouncer), or put it on PATH."
}

# The tests need one that honours conditional writes, which older releases ignore in part.
get_minio() {
	if says minio RELEASE.2025 || says minio RELEASE.2026; then
		link minio
	else
		conda "minio-server==$MINIO" ||
			die "MinIO is missing: put its server, minio, of 2025 or later, or micromamba, on PATH and run: $0 minio"
	fi
}

# get_providers leaves local and random somewhere under $dir, in the unpacked layout.
get_providers() {
	conda "terraform-provider-local==$LOCAL" "terraform-provider-random==$RANDOM_PROVIDER" && return
	(want tofu-1.11.5)
	mkdir -p "$dir"
	cat >"$dir/main.tf" <<-END
		terraform {
		  required_providers {
		    local  = { source = "hashicorp/local", version = "$LOCAL" }
		    random = { source = "hashicorp/random", version = "$RANDOM_PROVIDER" }
		  }
		}
	END
	"$tools/tofu-1.11.5/bin/tofu" -chdir="$dir" init -input=false >&2 ||
		die "The local and random providers are missing: put micromamba on PATH, or let tofu reach its registry."
}

# shelve NAMESPACE/TYPE VERSION COMMAND: puts a provider in the mirror. The command writes it to $1.
shelve() {
	type=${1#*/} version=$2
	target=$mirror/$1/$version/$(go env GOHOSTOS)_$(go env GOHOSTARCH)/terraform-provider-${type}_v$version
	[ ! -x "$target" ] || return 0
	echo "Adding $1 $version to $tools/mirror" >&2
	mkdir -p "$(dirname "$target")"
	"$3" "$tools/$type.partial"
	mv "$tools/$type.partial" "$target"
}

build_proxmox() {
	CGO_ENABLED=0 go build -C "$here" -trimpath -buildvcs=false -ldflags='-s -w' -o "$1" github.com/bpg/terraform-provider-proxmox
}

copy_provider() {
	once providers "local $LOCAL, random $RANDOM_PROVIDER" get_providers
	cp "$(find -L "$dir" -type f -path "*/$type/$version/*/terraform-provider-$type*" | head -n 1)" "$1"
}

want() {
	case $1 in
	go) has go || once go "Go $GO" get_go ;;
	tofu-*) once "$1" "OpenTofu ${1#tofu-}" get_tofu "${1#tofu-}" ;;
	ansible-2.16) once "$1" "ansible-core $ANSIBLE_OLD" get_ansible "$ANSIBLE_OLD" ;;
	ansible-2.20)
		# shellcheck disable=SC2086 # The extras are several words.
		once "$1" "ansible-core $ANSIBLE_NEW $ANSIBLE_EXTRAS" get_ansible "$ANSIBLE_NEW" $ANSIBLE_EXTRAS
		;;
	ansible)
		[ -e "$tools/ansible-2.20/.pins" ] ||
			LC_ALL=C.UTF-8 ansible-playbook --version </dev/null 2>/dev/null | grep -qE 'core 2\.(1[6-9]|[2-9][0-9])\.' ||
			once ansible "ansible-core $ANSIBLE_NEW" get_ansible "$ANSIBLE_NEW"
		;;
	lint) once lint "golangci-lint $GOLANGCI, ruff $RUFF, mypy $MYPY, shellcheck $SHELLCHECK" get_lint ;;
	sanity-2.16) once "$1" "ansible-test $ANSIBLE_OLD" get_sanity "$ANSIBLE_OLD" 3.12 3.3 ;;
	sanity-2.20) once "$1" "ansible-test $ANSIBLE_NEW" get_sanity "$ANSIBLE_NEW" "$PYTHON" 4.0 ;;
	openssh) once openssh "OpenSSH $OPENSSH" get_openssh ;;
	postgres) has_postgres || once postgres PostgreSQL get_postgres ;;
	pgbouncer) has_pgbouncer || get_pgbouncer ;;
	actionlint) once actionlint "actionlint $ACTIONLINT" get_actionlint ;;
	minio) once minio "MinIO $MINIO" get_minio ;;
	proxmox) shelve bpg/proxmox "$(sed -n 's|.*bpg/terraform-provider-proxmox v\([0-9.]*\).*|\1|p' "$here/go.mod")" build_proxmox ;;
	mirror)
		want proxmox
		shelve hashicorp/local "$LOCAL" copy_provider
		shelve hashicorp/random "$RANDOM_PROVIDER" copy_provider
		;;
	*) die "There is no tool $1: the names are at the top of $0." ;;
	esac
}

[ $# -gt 0 ] || die "Name the tools to install: the names are at the top of $0."
PATH=$PATH:$tools/go/bin
mkdir -p "$tools"
for name; do
	want "$name"
done
