// Package preflight finds what Proxmox would refuse, or fail at halfway, before anything is written.
// It only ever reads, and a plan with nothing to do makes no request.
package preflight

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

const atOnce = 16

// Servers gives the client of a provider instance.
type Servers interface {
	Client(context.Context, addr.ProviderConfig) (*api.Client, error)
	// MayBeOne reports whether two provider instances may reach one cluster.
	MayBeOne(ctx context.Context, a, b addr.ProviderConfig) bool
}

// Check completes a review that is being made. It adds its refusals and warnings, and corrects
// each item where Proxmox shows more than the plan does. An item whose server or node does not
// answer is no reason to refuse the others: it moves to the failures, with whatever needs it.
func Check(ctx context.Context, r *review.Review, clients Servers) {
	checkItems(ctx, r, clients, reviewing)
}

// CheckAll is Check, but also asks of each guest with nothing to do whether it could be started as it is.
func CheckAll(ctx context.Context, r *review.Review, clients Servers) {
	checkItems(ctx, r, clients, examining)
}

// occasion is why the checks are made.
type occasion int

const (
	reviewing occasion = iota
	examining          // guests with nothing to do are checked too
	applying           // one change is checked again, apart from the rest of its plan
)

func checkItems(ctx context.Context, r *review.Review, clients Servers, when occasion) {
	var all, asking []*subject
	provided, companions := providedBy(r), companionsByVMID(r)
	for _, it := range r.Items {
		// With the wrong server or the wrong guest, all else that the plan says is noise.
		if !guest.IsAny(it.Addr.Resource) || it.Action == plan.Forget || it.Server == review.OtherServer {
			continue
		}
		s := newSubject(it)
		s.provided = provided
		s.companions = slices.DeleteFunc(slices.Clone(companions[s.before.VMID]), func(other *review.Item) bool {
			return !clients.MayBeOne(ctx, it.Provider, other.Provider)
		})
		s.late = when == applying
		s.idle = when == examining && s.after.Exists && !s.after.Template
		all = append(all, s)
		if s.isOtherGuest() {
			continue
		}
		change := it.Change
		if it.Rebuild != nil && !it.Rebuild.Swapped {
			change = impact.AfterSwap(change, it.KeepDisks)
		}
		for _, f := range impact.Obstacles(change, s.name()) {
			s.refuse(f)
		}
		s.values()
		if waits(it.Change) {
			it.Notes = append(it.Notes, review.Note{Kind: review.CheckedLate})
			continue
		}
		s.unwantedMove(r)
		if s.failure == nil && (s.hasWork() || it.OpenRebuild != nil || s.idle) {
			asking = append(asking, s)
		}
	}
	servers := connect(ctx, asking, clients)
	ask(ctx, asking)
	sharedIDs(asking)
	var refusals, warnings fault.List
	for _, s := range all {
		s.orderReplace(r)
		s.claimCompanions()
		refusals = append(refusals, s.refusals.Distinct()...)
		warnings = append(warnings, s.warnings.Distinct()...)
	}
	setAside(r, all)
	r.Refusals = append(r.Refusals, refusals.Sorted()...)
	r.Warnings = slices.Concat(r.Warnings, warnings, serverWarnings(servers))
}

func connect(ctx context.Context, subjects []*subject, clients Servers) []*server {
	var servers []*server
	for _, s := range subjects {
		i := slices.IndexFunc(servers, func(v *server) bool { return v.provider == s.Provider })
		if i < 0 {
			i = len(servers)
			servers = append(servers, newServer(ctx, s.Provider, clients))
		}
		s.server = servers[i]
		s.server.changes++
		if s.Destroys() {
			s.server.destroyed[s.before.VMID] = true
		}
		if s.Destroys() || s.verdict.Touches("name") {
			s.server.leaving[s.before.VMID] = true
		}
	}
	return servers
}

func ask(ctx context.Context, subjects []*subject) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, s := range subjects {
		group.Go(func() error {
			s.ask(ctx)
			return nil
		})
	}
	_ = group.Wait() // each subject keeps its own faults
}

func (s *subject) ask(ctx context.Context) {
	if err := s.server.unusable; err != nil {
		for _, f := range fault.All(err) {
			copied := *f
			s.refuse(&copied)
		}
		return
	}
	nodes, err := s.server.nodes(ctx)
	s.answered("the nodes", err)
	if s.failure != nil || !s.nodeIsThere(nodes, s.before.Node, "is on") ||
		!s.nodeIsThere(nodes, s.after.Node, "is to be on") {
		return
	}
	if s.leftItsNode(ctx) {
		return
	}
	if s.before.Exists {
		s.readPower(ctx)
		s.existing(ctx)
	} else {
		s.awaitsCarry(ctx)
	}
	if s.Rebuild != nil && s.failure == nil {
		s.rebuild(ctx, nodes)
	}
	if s.creates() {
		s.config = nil // nothing of a replaced guest stays
		s.freeID(ctx)
		s.freeName(ctx)
	}
	s.memory(nodes)
	if s.after.Node != "" && s.failure == nil {
		s.fitsNode(ctx, nodes)
	}
	if s.failure == nil {
		s.privileges(ctx)
		s.successorPrivileges(ctx)
	}
}

// fitsNode checks that the guest's node has all that the guest will need of it.
func (s *subject) fitsNode(ctx context.Context, nodes []api.Node) {
	s.node.Name = s.after.Node
	if i := slices.IndexFunc(nodes, func(n api.Node) bool { return n.Name == s.after.Node }); i >= 0 {
		s.node = nodes[i]
	}
	if s.clones() {
		s.clone(ctx, nodes)
	}
	if s.isKeyed() && s.creates() {
		s.keyedDrives(ctx)
	} else if s.clones() {
		s.filledSlots()
		s.inheritedKinds()
	}
	s.rootOnly()
	s.cpus()
	s.memoryLayout()
	s.network(ctx)
	s.stores(ctx)
	s.attachedVolumes(ctx)
	s.files(ctx)
	s.damagedKeys(ctx)
	s.findPool(ctx)
}

// setAside moves the changes that failed, and those that need them, to the review's failures.
func setAside(r *review.Review, subjects []*subject) {
	failed := map[*plan.Change]error{}
	for _, s := range subjects {
		if s.failure != nil {
			failed[s.Change] = s.failure
		}
		for _, companion := range s.companions {
			// An HA entry need not refer to its guest, and would start it as it is.
			if s.failure != nil && s.OpenRebuild != nil && companion.Changes() {
				failed[companion.Change] = s.failure
			}
		}
	}
	for spreading := len(failed) > 0; spreading; {
		spreading = false
		for _, it := range r.Items {
			for _, need := range it.Needs {
				if failed[it.Change] == nil && failed[need] != nil {
					failed[it.Change] = failed[need]
					spreading = true
				}
			}
		}
	}
	r.Items = slices.DeleteFunc(r.Items, func(it *review.Item) bool {
		err := failed[it.Change]
		if err != nil {
			r.Failures = append(r.Failures, plan.Failure{Addr: addr.Target(it.Addr), Err: err})
		}
		return err != nil
	})
}
