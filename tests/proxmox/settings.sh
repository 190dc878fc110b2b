#!/bin/sh
# Refuses `make test-proxmox` unless each of its settings is given and well formed.
# It is a script so that it answers before anything is installed or built.
# It never prints a value, since the token may have been pasted into any of them.
set -eu
export LC_ALL=C

FEWEST=2 # one VM, and the VMID that a row moves it to
MOST=1000

newline='
'
faults=

fault() { faults="$faults  $1$newline"; }

# require NAME VALUE PATTERN WHAT. The shell's own printf keeps the value off any command line.
require() {
	if [ -z "$2" ]; then
		fault "$1 is missing: give $4."
	elif [ "${2#*"$newline"}" != "$2" ] || ! printf '%s\n' "$2" | grep -Eqx -e "$3"; then
		fault "$1 is malformed: give $4."
	fi
}

require PROXMOX_VE_ENDPOINT "${PROXMOX_VE_ENDPOINT:-}" \
	'https://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?(/api2/json)?/?' "the API's URL, as https://HOST:PORT/"
require PROXMOX_VE_API_TOKEN "${PROXMOX_VE_API_TOKEN:-}" \
	'[!-~]+@[!-~]+![!-~]+=[A-Za-z0-9-]+' "a token, as USER@REALM!NAME=SECRET"
require PROXMOX_VE_INSECURE "${PROXMOX_VE_INSECURE:-false}" 'true|false|1|0' "true or false, or leave it out"
require NODE "${NODE:-}" '[A-Za-z0-9][A-Za-z0-9-]*' "the name of the node that is to run the VMs"
require STORE "${STORE:-}" '[A-Za-z][A-Za-z0-9._-]*' "the name of a store for their disks"
require BRIDGE "${BRIDGE:-}" '[A-Za-z0-9][A-Za-z0-9._-]*' "the name of a bridge for their network cards"

others=$faults
require VMIDS "${VMIDS:-}" '[1-9][0-9]{2,8}-[1-9][0-9]{2,8}' "a range of unused VMIDs from 100 up, as FIRST-LAST"
if [ "$faults" = "$others" ]; then
	size=$((${VMIDS#*-} - ${VMIDS%-*} + 1))
	if [ "$size" -lt 1 ]; then
		fault "VMIDS is malformed: give the lower VMID first."
	elif [ "$size" -lt "$FEWEST" ]; then
		fault "VMIDS is too small: it holds $size, and the check needs at least $FEWEST VMIDs."
	elif [ "$size" -gt "$MOST" ]; then
		fault "VMIDS is too large: it holds $size, and the check takes at most $MOST VMIDs. Ten are enough."
	fi
fi

[ -n "$faults" ] || exit 0
cat >&2 <<END
make test-proxmox makes and destroys VMs on a real cluster, so no setting has a default. Nothing was contacted.

$faults
For example:

  export PROXMOX_VE_ENDPOINT=https://pve.example.com:8006/
  export PROXMOX_VE_API_TOKEN='fleet@pve!ansible=THE-SECRET'
  make test-proxmox NODE=pve1 STORE=local-zfs BRIDGE=vmbr0 VMIDS=9900-9909

Keep the token in the environment, where other users can't read it. The rest may be there too.
For a self-signed certificate, add PROXMOX_VE_INSECURE=true, or export SSL_CERT_FILE with the path of its CA.
To run only some rows, add ROWS=cores,kill-create. docs/test-proxmox.md says what it does, and what the token needs.
END
exit 1
