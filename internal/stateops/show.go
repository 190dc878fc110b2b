package stateops

import (
	"context"
	"fmt"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/project"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
)

// Resource is one object as the state has it, or a create that never finished.
type Resource struct {
	Address string   `json:"address"`
	VM      string   `json:"vm,omitempty"`
	Server  any      `json:"server,omitempty"` // these three are a guest's
	Node    any      `json:"node_name,omitempty"`
	VMID    any      `json:"vm_id,omitempty"`
	Notes   []string `json:"notes"`            // such as "tainted" or "restart owed"
	Values  any      `json:"values,omitempty"` // from Show, without what is sensitive

	Guest *report.Guest `json:"guest,omitempty"` // as the fact vms_guest
}

// List returns the managed objects in the state: those of the given VMs or
// addresses, or all. It takes no lock and needs no provider.
func List(ctx context.Context, req request.Request, names []string, progress func(string)) *Result {
	return survey(ctx, req, names, progress, false)
}

// Show is List with each object's values, and data sources too. It reads the
// providers' schemas, which say what is sensitive.
func Show(ctx context.Context, req request.Request, names []string, progress func(string)) *Result {
	return survey(ctx, req, names, progress, true)
}

func survey(ctx context.Context, req request.Request, names []string, progress func(string), values bool) *Result {
	return perform(ctx, req, progress, func(c command) error {
		return withLedger(ctx, c.readOnly(), func(l *ledger.Ledger) error {
			targets, err := c.Targets(l.State(), nil)
			if err != nil {
				return err
			}
			s := surveyor{command: c, targets: targets, stored: l.State(), engine: c.NewEngine(), values: values}
			defer s.engine.Close()
			s.open = proxmox.Operations(l.Journal(), s.stored)
			return s.survey(ctx, names)
		})
	})
}

type surveyor struct {
	command
	targets *fleet.Targets
	stored  *state.State
	open    []proxmox.Pending
	engine  *engine.Engine
	values  bool
}

func (s surveyor) survey(ctx context.Context, names []string) error {
	objects, err := s.choose(names)
	if err != nil {
		return err
	}
	work := s.engine.Inspect(s.stored)
	resources := make([]Resource, len(objects))
	for i, o := range objects {
		resources[i] = Resource{Address: o.Addr.String(), VM: s.targets.VM(o.Addr), Notes: s.notes(o)}
		if o.Deposed == "" && s.stored.Get(o.Addr) != nil {
			if err := s.describe(ctx, work, o, &resources[i]); err != nil {
				return err
			}
		}
	}
	s.Resources = resources
	s.Msg = counted(len(resources), "object") + " in " + s.Location.String() + "."
	return nil
}

// choose returns the objects that the names select. An unfinished create is an object with an address alone.
func (s surveyor) choose(names []string) ([]*state.Object, error) {
	all := slices.DeleteFunc(s.stored.Objects(), func(o *state.Object) bool {
		return !s.values && o.Addr.Resource.Mode != addr.Managed
	})
	for _, op := range s.open {
		i, err := addr.ParseInstance(op.Where())
		listed := slices.ContainsFunc(all, func(o *state.Object) bool { return o.Deposed == "" && o.Addr.Equal(i) })
		if err == nil && op.Kind != journal.Restart && !listed {
			all = append(all, &state.Object{Addr: i})
		}
	}
	if len(names) == 0 {
		return all, nil
	}
	var faults fault.List
	var wanted []addr.Target
	for _, name := range names {
		t, err := target(s.targets, name)
		if err == nil && !slices.ContainsFunc(all, func(o *state.Object) bool { return t.Contains(o.Addr) }) {
			err = notInState(s.targets, t, s.stored)
		}
		faults.Add(err)
		wanted = append(wanted, t)
	}
	return slices.DeleteFunc(all, func(o *state.Object) bool {
		return !slices.ContainsFunc(wanted, func(t addr.Target) bool { return t.Contains(o.Addr) })
	}), faults.Err()
}

func (s surveyor) notes(o *state.Object) []string {
	notes := []string{}
	if o.Deposed != "" {
		return append(notes, "deposed "+o.Deposed)
	}
	if o.Tainted {
		notes = append(notes, "tainted")
	}
	owed := false
	for _, op := range s.open {
		switch {
		case op.Where() != o.Addr.String():
		case op.Kind == journal.Restart: // one whose guest the state lacks is kept only for an adoption
			owed = owed || op.Holder != nil
		case op.Holder == nil && op.VMID != 0 && s.stored.Get(o.Addr) != nil:
			notes = append(notes, fmt.Sprintf("unsettled %s of another guest, VMID %d", op.Kind, op.VMID))
		default:
			notes = append(notes, "unsettled "+string(op.Kind))
		}
	}
	if owed {
		notes = append(notes, "restart owed")
	}
	return notes
}

func (s surveyor) describe(ctx context.Context, work *engine.Work, o *state.Object, r *Resource) error {
	if proxmox.IsAnyGuest(o.Addr.Resource) {
		portrait := proxmox.Made(o.Addr.Resource, o.Provider, work.Value(o.Addr))
		facts := portrait.Facts()
		r.Server, r.Node, r.VMID = facts["server"], facts["node_name"], facts["vm_id"]
		r.Guest = s.GuestFact(o.Addr, portrait)
	}
	if !s.values {
		return nil
	}
	// A state from an older release may not say which attributes the provider calls sensitive.
	schemas, err := s.engine.Schema(ctx, o.Provider.Provider)
	if err != nil {
		return err
	}
	resource := schemas.Resource(o.Addr.Resource.Mode, o.Addr.Resource.Type)
	value := work.Value(o.Addr)
	bare, _ := value.UnmarkDeep()
	if resource == nil || resource.Version != o.SchemaVersion ||
		bare.Type().TestConformance(resource.Block.Type()) != nil {
		r.Notes = append(r.Notes,
			"values not shown: they do not fit this provider's schema, so what is secret is not known")
		return nil
	}
	sensitive := slices.Concat(o.Sensitive, resource.Block.SensitivePaths(bare))
	s.Secrets.LearnObject(o.Addr, bare, sensitive)
	r.Values = s.Shown(o.Addr, value, append(sensitive, project.RemoteSecrets(o)...))
	return nil
}
