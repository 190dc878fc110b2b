package lifecycle

import (
	"context"
	"encoding/json"
	"strconv"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
)

// Memos keeps what runs have learnt of guests, by key. A nil memo is none.
type Memos interface {
	Get(key string) json.RawMessage
	Set(ctx context.Context, key string, memo json.RawMessage) error
}

// memo is a guest's echoes, and where they are kept.
type memo struct {
	key string
	operation.Echoes
}

// memoKey goes by cluster and VMID, so that a memo follows its guest to another address.
func (in *instance) memoKey(g guest.Guest) string {
	return "echoes " + in.pve.Endpoint() + " " + strconv.Itoa(g.VMID)
}

// recall returns the echoes that are known of this very guest.
func (in *instance) recall(g guest.Guest) operation.Echoes {
	if in.opts.Memos == nil {
		return operation.Echoes{}
	}
	return operation.ReadEchoes(in.opts.Memos.Get(in.memoKey(g)), g.Identity())
}

// remember stores a guest's echoes. A failure costs one more write in vain, and so only warns.
func (a *Adapter) remember(ctx context.Context, m *memo) {
	if a.opts.Memos == nil {
		return
	}
	text, err := m.Encode()
	if err == nil {
		err = a.opts.Memos.Set(ctx, m.key, text)
	}
	if err != nil {
		a.opts.Log.Warn(fault.New(fault.State, "What this run has learnt was not kept", "%w", err).
			Then("No work is lost, but a change that was found to be in vain may be made once more."))
	}
}
