package lifecycle

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/plan"
)

// claim is the detail of an intent: the guest that a change is about to touch.
type claim struct {
	VMID int    `json:"vmid"`
	Node string `json:"node"`
	Name string `json:"name,omitempty"`
	// UUID is the SMBIOS UUID that a create sends. A clone gets another and a
	// container has none, so those are known by VMID and name.
	UUID string `json:"uuid,omitempty"`
}

// unsettled is an intent whose outcome no run has recorded.
type unsettled struct {
	journal.Intent
	claim
}

func (u unsettled) is(action plan.Action) bool { return u.Action == string(action) }

// debt is the detail of an owed restart: the guest as it was before it.
type debt struct {
	Provider string     `json:"provider"`
	VMID     int        `json:"vmid"`
	Node     string     `json:"node"`
	PID      int        `json:"pid"`
	Uptime   int        `json:"uptime"`
	Agent    agentLevel `json:"agent"`
	Pending  bool       `json:"pending,omitempty"` // Proxmox listed changes that wait for a start
	// Digest is that of the guest's configuration before the write. It is
	// empty once something is known to be written.
	Digest string `json:"digest,omitempty"`

	address string
	reasons []string
}

func readIntents(j *journal.Journal) map[string]unsettled {
	all := map[string]unsettled{}
	for _, intent := range j.Unsettled() {
		u := unsettled{Intent: intent}
		if json.Unmarshal(intent.Detail, &u.claim) == nil && u.VMID > 0 {
			all[intent.Address] = u
		}
	}
	return all
}

// readDebts keys restarts by guest, so that one follows its guest to a new address.
func readDebts(j *journal.Journal) map[identity]debt {
	all := map[identity]debt{}
	for _, restart := range j.Owed() {
		d := debt{address: restart.Address, reasons: restart.Reasons}
		if json.Unmarshal(restart.Detail, &d) == nil {
			all[identity{d.Provider, d.VMID}] = d
		}
	}
	return all
}

// OwedTo returns the present addresses of the guests that are owed a restart, sorted.
// It leaves out a guest that s lacks: its restart is kept only for an adoption.
func OwedTo(j *journal.Journal, s *state.State) (addresses []string) {
	debts := readDebts(j)
	if len(debts) == 0 {
		return nil
	}
	for id, address := range readOwners(s) {
		if _, owed := debts[id]; owed {
			addresses = append(addresses, address)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// readOwners returns the address under which the state holds each guest.
func readOwners(s *state.State) map[identity]string {
	owners := map[identity]string{}
	for _, o := range s.Objects() {
		var attributes struct {
			VMID int `json:"vm_id"`
		}
		if guest.Is(o.Addr.Resource) && json.Unmarshal(o.Attributes, &attributes) == nil {
			owners[identity{o.Provider.String(), attributes.VMID}] = o.Addr.String()
		}
	}
	return owners
}

// begin records the intent, durably, before the first write for it.
func (in *instance) begin(ctx context.Context, action plan.Action, c claim) error {
	detail, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return in.opts.Journal.Begin(ctx, journal.Intent{
		Address: in.address, Action: string(action), Provider: in.remote.Provider.String(), Detail: detail,
	})
}

func claimOn(g guest.Guest) claim { return claim{VMID: g.VMID, Node: g.Node, Name: g.Name} }

// owe records a restart under this instance's address, in place of any earlier one.
func (in *instance) owe(ctx context.Context, d *debt) error {
	detail, err := json.Marshal(d)
	if err == nil {
		err = in.opts.Journal.Owe(ctx, journal.Restart{Address: in.address, Reasons: d.reasons, Time: time.Now(), Detail: detail})
	}
	if err == nil && d.address != in.address {
		err = in.opts.Journal.Pay(ctx, d.address)
		d.address = in.address
	}
	return err
}

// mention says that an unsettled intent is being dealt with.
func (in *instance) mention(u unsettled) {
	if !in.opts.Check {
		in.say(guest.Guest{Name: u.Name}, "settling the %s that %s began at %s", u.Action, u.Who, u.Time.Format(time.RFC3339))
	}
}
