package lifecycle

import (
	"context"
	"net/http"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
)

// A 403 says nothing of the guest, and no wait outlasts it. So it ends each wait, and is told with its privilege.

// lastingDenials is how many 403s in a row end a wait. One alone may come from a node
// that has yet to hear that the guest is in the pool which gives the token its rights.
const lastingDenials = 3

// agentDenied tells that the token may not ask a guest's agent, and what follows from that.
func agentDenied(g guest.Guest, consequence string, err error) *fault.Fault {
	return fault.New(fault.Remote, "Guest agent may not be asked", "%s %s: %w.", label(g), consequence, err).
		Then("Give the token VM.GuestAgent.Audit on /vms/%d, or VM.Monitor on Proxmox VE 8.", g.VMID)
}

// notSeenBack tells that the token may not look whether a guest is back from its restart.
// handle is the guest's name in vms_allow.
func notSeenBack(g guest.Guest, handle string, err error) *fault.Fault {
	return fault.New(fault.Remote, "VM can't be seen back",
		"%s was taken down, and the token may not look whether it is back: %w.", label(g), err).
		Then("Give the token that privilege, and run again. "+
			"To go on without it, consent with vms_allow=%s:down.", handle)
}

// denialBefore returns the cause of an agent's silence if that is a 403, and an answer is awaited.
func denialBefore(awaited operation.AgentLevel, silence error) error {
	if awaited == operation.Silent || !api.IsDenied(silence) {
		return nil
	}
	return silence
}

// saysDenied reports whether one of the provider's errors, which are only text, is a 403.
func saysDenied(err error) bool { return strings.Contains(err.Error(), "Permission check failed") }

// checkReadable refuses to make a clone or a container that the token could not read afterwards. The
// provider would take each 403 for a lock, and wait out its whole timeout with the guest half made.
// Proxmox checks a privilege before it looks for the guest, so a VMID that is still free can be asked about.
func (in *instance) checkReadable(ctx context.Context, want guest.Guest, vmid int) error {
	if !want.Container && !isClone(want) {
		return nil
	}
	want.VMID = vmid
	denial := in.pve.Call(ctx, http.MethodGet, want.Ref().Path()+"/status/current", nil, nil)
	if !api.IsDenied(denial) {
		return nil
	}
	if pool := want.Value.Get("pool_id").Text(); pool != "" {
		granted, err := in.pve.Permissions(ctx, "/pool/"+pool)
		if err != nil || granted["VM.Audit"] { // the right comes with the guest's place in the pool
			return nil //nolint:nilerr // Only a certain denial stops the create.
		}
	}
	return fault.New(fault.Remote, "VM would be hidden from this token",
		"%s was not made, since the token could not read it afterwards: %w.", label(want), denial).
		Then("Give the token VM.Audit on /vms/%d, or on a pool that pool_id names. Then run again.", vmid)
}
