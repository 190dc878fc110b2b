package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/gateway"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
)

// revert puts a guest's old settings back and starts it. Each step begins with a look at the guest, so any can be
// repeated. Settings are written only while it is off, so one that runs with nothing left to write runs on them.
//
// Of a restart that release 0.1.0 deferred, only plain values that are still pending go back, such as cores and memory.
// A revert erases nothing. These stay, and its message names them:
//   - an option that someone else has changed since;
//   - a grown or moved disk, a migration, a pool and a password;
//   - a cloud-init drive that was added, erased or made anew;
//   - a detached volume that is not the guest's own, or that has since been erased or given to another guest;
//   - an added disk. It is detached, and kept as unused, only if the guest starts no other way.
type revert struct {
	*instance
	op    *operation.Operation
	guest guest.Guest
	// record writes op's step. After the unlock there is no journal, and the restart's record has to do.
	record func(context.Context) error

	config  api.Config // as last read
	status  api.Status
	way     operation.WayBack
	refused map[string]string // the old values that Proxmox did not take, each with its reason
	vetted  []string          // the volumes that vetVolumes has seen
}

// newRevert returns the operation that takes back what a restart was for. why is a sentence.
func newRevert(restart *operation.Operation, why string) *operation.Operation {
	op := &operation.Operation{Detail: operation.Detail{
		Identity: restart.Undo.Widen(restart.Identity), Cluster: restart.Cluster, Provider: restart.Provider,
		Node: restart.Node, Name: restart.Name, Step: operation.Down, Agent: restart.Agent, Undo: restart.Undo,
	}}
	op.Record.Kind = operation.Revert
	op.Record.Reasons = []string{why}
	return op
}

// look reads the guest, wherever HA has put it, and finds what is left to write.
func (v *revert) look(ctx context.Context) error {
	var s sighting
	var status api.Status
	err := v.persist(ctx, v.guest, func() (err error) {
		if s, err = v.instance.look(ctx, v.guest); err == nil && !s.lacks(v.op.Identity) {
			status, err = v.pve.Status(ctx, s.ref)
		}
		return err
	})
	switch {
	case err != nil:
		return unanswered(v.guest, "read", err)
	case s.lacks(v.op.Identity):
		return exchanged(v.guest)
	}
	v.guest.Node, v.config, v.status = s.ref.Node, s.config, status
	bare := v.op.Step == operation.Bare
	v.vetVolumes(ctx, v.op.Undo.WayBack(s.ref, s.config, bare).Takes)
	v.way = v.op.Undo.WayBack(s.ref, s.config, bare)
	for _, key := range slices.Sorted(maps.Keys(v.refused)) {
		delete(v.way.Writes, key)
		v.way.Back = slices.DeleteFunc(v.way.Back, func(other string) bool { return other == key })
		v.way.Stays = append(v.way.Stays, fmt.Sprintf("%s, whose old value Proxmox refused (%s)", key, v.refused[key]))
	}
	return nil
}

// hasWork reports whether, by the last look, anything can go back.
func (v *revert) hasWork() bool {
	return len(v.way.Writes) > 0 || !v.status.Running() && len(v.way.Added) > 0
}

// run returns when the guest runs on its old settings. It follows a look.
func (v *revert) run(ctx context.Context) error {
	if v.status.Running() && len(v.way.Writes) == 0 {
		return nil
	}
	if v.status.Running() {
		err := v.permitted(gateway.Permit{Stop: true}, func() error { return v.shutDown(ctx, v.guest) })
		if err != nil {
			return err
		}
	}
	err := v.try(ctx)
	if isRefusedStart(err) && len(v.way.Added) > 0 {
		v.say(v.guest, "trying without %s", strings.Join(slices.Sorted(maps.Keys(v.way.Added)), ", "))
		v.op.Step, v.op.Undo.Aside = operation.Bare, v.way.Added
		if err := v.record(ctx); err != nil {
			return err
		}
		err = v.try(ctx)
	}
	if isRefusedStart(err) && v.op.Step == operation.Bare { // the new disks were not the cause
		v.op.Step = operation.Down
		if err := v.putBack(ctx); err != nil {
			return err
		}
	}
	return err
}

func (v *revert) try(ctx context.Context) error {
	if err := v.putBack(ctx); err != nil {
		return err
	}
	if err := v.clearHAError(ctx, v.guest); err != nil {
		return err
	}
	return v.permitted(gateway.Permit{Start: true}, func() error { return v.start(ctx, v.guest) })
}

// permitted makes calls that no plan has announced, under a permit for those alone.
func (v *revert) permitted(permit gateway.Permit, calls func() error) error {
	permit.VMID, permit.Name = v.guest.VMID, v.guest.Name
	return v.instance.permitted(permit, calls)
}

// putBack writes the old values. If Proxmox refuses them together, as for an ISO
// that is gone, they go one by one, so that the others may yet start the guest.
func (v *revert) putBack(ctx context.Context) error {
	err := v.set(ctx, func(string) bool { return true })
	if !api.IsRefusal(err) {
		return errors.Join(err, v.look(ctx))
	}
	keys := slices.Sorted(maps.Keys(v.way.Writes))
	v.refused = nil
	refused := map[string]string{}
	for _, key := range slices.Concat(v.way.Loses, keys, keys) { // one may need another, as balloon needs memory
		delete(refused, key)
		err := v.set(ctx, func(other string) bool { return other == key })
		if refusal, ok := errors.AsType[*api.Error](err); ok && api.IsRefusal(err) {
			refused[key] = refusal.Reason // without its details, which may quote the value
		} else if err != nil {
			return err
		}
	}
	v.refused = refused
	return v.look(ctx)
}

// set writes those of the old values that are chosen and still missing. It sits out an outage.
func (v *revert) set(ctx context.Context, chosen func(key string) bool) (failure error) {
	err := v.persist(ctx, v.guest, func() error {
		if failure = v.look(ctx); failure != nil {
			return nil //nolint:nilerr // The look has had its own patience.
		}
		options := url.Values{}
		var deleted []string
		for key, value := range v.way.Writes {
			switch {
			case !chosen(key):
			case value == "":
				deleted = append(deleted, key)
			default:
				options.Set(key, value)
			}
		}
		if len(deleted) > 0 {
			options.Set("delete", strings.Join(slices.Sorted(slices.Values(deleted)), ","))
		}
		if len(options) == 0 {
			return nil
		}
		options.Set("digest", v.config.Get("digest")) // so that no change since the look is lost
		err := v.permitted(gateway.Permit{Loses: v.way.Loses}, func() error {
			return v.pve.SetConfig(ctx, v.guest.Ref(), options)
		})
		if err == nil {
			return nil
		}
		failure = unanswered(v.guest, "write the old settings of", err)
		if api.IsRefusal(err) {
			return nil
		}
		return err
	})
	if failure != nil {
		return failure
	}
	return err
}

// outcome tells how a revert has ended. failure is that of run, and unready that of the wait after it.
func (v *revert) outcome(failure, unready error) error {
	why := strings.Join(v.op.Record.Reasons, " ")
	name := label(v.guest)
	const retry = "The next plan still has the change. Correct it or take it out, and run again."
	switch {
	case isRefusedStart(failure):
		return fault.New(fault.Remote, "VM did not start",
			"%s The old settings were put back%s, and did not start it either. %s%s",
			why, v.listBack(), fault.All(failure)[0].Detail, v.listStays()).
			Then("Mend the cause on its node and run again, which tries the change once more and starts it.")
	case failure != nil:
		return errors.Join(fault.New(fault.Remote, "Revert is unfinished",
			"%s Putting its old settings back has not ended, and %s may be switched off.", why, name).
			Then("Run again, which finishes that."), failure)
	case unready != nil:
		return fault.New(fault.Remote, "Change was reverted",
			"%s %s runs on its old settings again%s, but is not back on those either. %s%s",
			why, name, v.listBack(), fault.All(unready)[0].Detail, v.listStays()).
			Then("Look at its console. %s", retry)
	}
	return fault.New(fault.Remote, "Change was reverted", "%s %s runs on its old settings again%s.%s",
		why, name, v.listBack(), v.listStays()).Then(retry)
}

func (v *revert) listBack() string {
	if len(v.way.Back) == 0 {
		return ""
	}
	return " (" + strings.Join(v.way.Back, ", ") + ")"
}

func (v *revert) listStays() string {
	if len(v.way.Stays) == 0 {
		return ""
	}
	return " Not taken back: " + strings.Join(v.way.Stays, "; ") + "."
}

// impossible returns the failure of a change of which nothing can go back, with what stays.
func (v *revert) impossible(failure error) error {
	if len(v.way.Stays) == 0 {
		return failure
	}
	return errors.Join(failure, fault.New(fault.Remote, "Change can't be reverted",
		"%s has no old setting that could be put back.%s", label(v.guest), v.listStays()).
		Then("Mend the cause, or undo that in Proxmox, and run again."))
}

// setback marks the cause of a fault for which a guest may go back to its old settings.
type setback struct {
	error
	why     string // the same as a sentence that stands before a revert's outcome
	started bool   // it runs, but is not ready
}

func (s *setback) Unwrap() error { return s.error }

// asSetback returns f, marked.
func asSetback(f *fault.Fault, started bool, why string) *fault.Fault {
	f.Cause = &setback{error: f.Cause, why: why, started: started}
	return f
}

func isRefusedStart(err error) bool {
	s, ok := errors.AsType[*setback](err)
	return ok && !s.started
}

// otherThanSetback returns the faults that a revert's outcome does not stand for.
func otherThanSetback(err error) error {
	return slices.DeleteFunc(fault.All(err), func(f *fault.Fault) bool {
		_, marked := errors.AsType[*setback](f)
		return marked
	}).Err()
}
