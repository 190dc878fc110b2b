package lifecycle

import (
	"context"
	"errors"

	"fleet.vms/internal/proxmox/internal/gateway"
)

// Nothing reserves a VMID but the request that makes its guest, so runs that share no state may choose the same one.
// Proxmox lets one of them have it. The others leave that guest alone, and choose again, at random from now on.

// mostLosses bounds how often one guest's VMID may be snatched before its create reaches Proxmox.
const mostLosses = 12

// errTaken means that another guest has the VMID.
var errTaken = errors.New("the VMID is taken")

// attend calls send, which makes a guest on this instance's server, and tells what became of its VMID.
func (in *instance) attend(b gateway.Birth, send func() error) (gateway.Outcome, error) {
	b.Endpoint = in.pve.Endpoint()
	return in.opts.Gateway.Attend(b, send)
}

// choosesAgain reports whether err is the loss of a chosen VMID, and the guest may have another try.
func (in *instance) choosesAgain(ctx context.Context, err error) bool {
	if !errors.Is(err, errTaken) || ctx.Err() != nil {
		return false
	}
	in.losses++
	in.pve.vmids.contest(ctx, in.pve.Client)
	return in.losses < mostLosses
}
