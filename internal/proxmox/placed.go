package proxmox

import (
	"context"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// Placed is what a plan needs to know of Place's work.
type Placed struct {
	// State is the one to plan from. It lacks what an earlier run noted for a guest that it then did not make.
	State *state.State

	unneeded map[string]bool  // downloads, by address
	problems map[string]error // by guest
}

// Spares reports whether an instance is an image that none of the run's new guests is made from.
func (p Placed) Spares(at addr.Instance) bool { return p.unneeded[at.String()] }

// unplaced fails the origin of each guest that has no node, and with it that guest alone.
// A precondition in the configuration would refuse the whole run.
type unplaced struct {
	engine.Direct
	problems map[string]error
}

func (u unplaced) problem(at addr.Instance) error {
	if !isOrigin(at) {
		return nil
	}
	return u.problems[nameOf(at)]
}

func (u unplaced) Refresh(ctx context.Context, r *engine.Remote, stored provider.Object) (provider.Object, error) {
	if err := u.problem(r.Addr); err != nil {
		return stored, err
	}
	return u.Direct.Refresh(ctx, r, stored)
}

func (u unplaced) Find(_ context.Context, r *engine.Remote, _ cty.Value) (provider.Object, string, error) {
	return provider.Object{}, "", u.problem(r.Addr)
}

// setOriginsAside keeps the origin of a guest out of what is told, where that guest changes or fails as well.
func setOriginsAside(r *review.Review) {
	changing, failing := map[string]bool{}, map[string]bool{}
	for _, f := range r.Failures {
		if at := f.Addr.Instance(); guest.Is(at.Resource) {
			failing[nameOf(at)] = true
		}
	}
	r.Failures = slices.DeleteFunc(r.Failures, func(f plan.Failure) bool {
		return isOrigin(f.Addr.Instance()) && failing[nameOf(f.Addr.Instance())]
	})
	for _, it := range r.Items {
		if it.Guest && it.Changes() {
			changing[nameOf(it.Addr)] = true
		}
	}
	for _, it := range r.Items {
		it.Aside = isOrigin(it.Addr) && changing[nameOf(it.Addr)]
	}
}

func isOrigin(at addr.Instance) bool {
	return nameOf(at) != "" && at.Resource.String() == originResource
}
