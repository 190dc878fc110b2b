package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/gateway"
	"fleet.vms/internal/proxmox/internal/guest"
)

// A start under HA only files a request. If the manager's tries fail, it puts the
// guest into its error state, and takes no request for it but to disable it.

var errHAGaveUp = errors.New("the HA manager could not start it")

// whyHAFailed returns the failure of the manager's last start, if the token may read the node's tasks.
func (in *instance) whyHAFailed(ctx context.Context, g guest.Guest) error {
	reason, _ := in.pve.LastStartFailure(ctx, g.Ref())
	if reason == "" {
		reason = "the task log of " + g.Node + " says why"
	}
	return fmt.Errorf("%w (%s)", errHAGaveUp, reason)
}

// clearHAError lets a guest that we took down be started again, if the manager has given up on it.
// That start then asks for the state "started" again.
func (in *instance) clearHAError(ctx context.Context, g guest.Guest) error {
	status, err := in.pve.Status(ctx, g.Ref())
	if err != nil || status.Running() || !status.GivenUpByHA() {
		return nil //nolint:nilerr // The start sits out an outage, or tells of it.
	}
	in.say(g, "taking it out of HA's error state")
	pass := in.opts.Gateway.Open(gateway.Permit{Endpoint: in.pve.Endpoint(), VMID: g.VMID, Name: g.Name, Stop: true})
	if err = pass.Close(in.pve.DisableHA(ctx, g.Ref())); err == nil {
		err = in.await(ctx, g, "HA to release it", limit(g, "timeout_start_vm"), func() (bool, error) {
			status, err := in.pve.Status(ctx, g.Ref())
			return err == nil && !status.GivenUpByHA(), nil
		})
	}
	if err != nil {
		return fault.New(fault.Remote, "VM is in HA's error state",
			"%s is switched off, and HA does not start it until it has been disabled: %w.", label(g), err).
			Then("Run `ha-manager set %s --state disabled` on a node, or give the token Sys.Console on /. "+
				"Then run again, which starts it.", g.Ref().HAID())
	}
	return nil
}
