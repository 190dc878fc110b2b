package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/gateway"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

const allocationPoll = 250 * time.Millisecond

// create has the provider make the guest switched off, and starts it only once
// it is known to be ours: after an unclear answer, another guest may have its VMID.
func (in *instance) create(ctx context.Context, step engine.Step) (provider.Object, error) {
	made, err := in.allocate(ctx, in.withPlaceholders(ctx, step))
	in.supervisor.Allocated(in.items[step.Change])
	want := in.guest(step.Planned.Value)
	if err != nil {
		return made, errors.Join(err, in.stillHeld(want))
	}
	if made, err = in.inherit(ctx, made, step.Planned.Value); err != nil {
		return made, whole{err}
	}
	if want.Template {
		made.Value = withFrom(made.Value, step.Planned.Value, "started")
	}
	if !want.Started {
		return made, nil
	}
	in.own(in.guest(made.Value).VMID)
	if made, err = in.firstStart(ctx, made); err != nil {
		return made, whole{err}
	}
	return made, nil
}

// whole marks the failure of a create that left a complete guest, which the next run can start.
type whole struct{ error }

func (w whole) Unwrap() error { return w.error }

func (w whole) Is(target error) bool { return target == engine.ErrWhole }

func (in *instance) allocate(ctx context.Context, step engine.Step) (provider.Object, error) {
	want := in.guest(step.Planned.Value)
	claim, made, err := in.resume(ctx, step)
	if err != nil || !made.Value.IsNull() {
		return made, err
	}
	for resumed := claim.VMID != 0; ; resumed = false {
		if !resumed {
			if claim, err = in.newClaim(ctx, want); err != nil {
				return in.none(), err
			}
		}
		if err := in.checkReadable(ctx, want, claim.VMID); err != nil {
			return in.none(), err
		}
		op, err := in.begin(ctx, operation.Create, claim)
		if err != nil {
			return in.none(), err
		}
		made, err := in.make(ctx, step, op, resumed)
		if !errors.Is(err, errTaken) {
			return made, err
		}
		// At once, so that a run which dies now leaves no record that names another's guest.
		if err := in.giveUp(ctx, op); err != nil {
			return in.none(), err
		}
		if want.VMID != 0 || !in.choosesAgain(ctx, err) {
			return in.none(), taken(want.Name, op.VMID)
		}
	}
}

// resume finishes the guest that an unsettled create made or, if that made none, returns its claim.
// Using that again turns a request that is still on its way into a collision rather than a twin.
func (in *instance) resume(ctx context.Context, step engine.Step) (operation.Detail, provider.Object, error) {
	want := in.guest(step.Planned.Value)
	op := in.resumes
	if op == nil {
		return operation.Detail{}, in.none(), nil
	}
	s, err := in.lookFor(ctx, op)
	if err != nil {
		return operation.Detail{}, in.none(), err
	}
	if in.proves(op, s) {
		made, err := in.complete(ctx, step, op, s)
		return operation.Detail{}, made, err
	}
	usable := want.VMID == op.VMID || want.VMID == 0 && !slices.Contains(in.opts.Pinned(), op.VMID)
	if !s.free || !usable {
		return operation.Detail{}, in.none(), nil
	}
	return in.claim(want, op.VMID, op.Detail), in.none(), nil
}

func (in *instance) newClaim(ctx context.Context, want guest.Guest) (operation.Detail, error) {
	if want.VMID == 0 {
		vmid, err := in.chooseVMID(ctx, want)
		return in.claim(want, vmid, operation.Detail{}), err
	}
	free, err := in.pve.Free(ctx, want.VMID)
	if err != nil {
		return operation.Detail{}, unanswered(want, "check the VMID of", err)
	}
	if !free {
		return operation.Detail{}, taken(want.Name, want.VMID)
	}
	return in.claim(want, want.VMID, operation.Detail{}), nil
}

// claim names a guest before it is made, with the proof that it is to carry: its
// configured UUID if it has one, else that of an earlier attempt, else a new one.
func (in *instance) claim(want guest.Guest, vmid int, earlier operation.Detail) operation.Detail {
	d := in.detail(want, guest.Identity{VMID: vmid, Container: want.Container})
	nic := want.Primary()
	d.Bridge = nic.Bridge
	d.VLAN = nic.VLAN
	d.IPv4 = nic.IPv4
	if want.Container || isClone(want) {
		d.Step = operation.Make
		d.Mark = cmp.Or(earlier.Mark, newMark())
	} else {
		d.UUID = cmp.Or(want.Value.Get("smbios", "uuid").Text(), earlier.UUID, uuid.NewString())
	}
	return d
}

// make sends one create, and finds out what came of it. resumed says that an earlier run may have sent it too.
func (in *instance) make(
	ctx context.Context, step engine.Step, op *operation.Operation, resumed bool,
) (provider.Object, error) {
	began := time.Now()
	sent, err := in.withClaim(ctx, step, op)
	if err != nil {
		return in.none(), errors.Join(err, in.giveUp(ctx, op))
	}
	want := in.guest(sent.Planned.Value)
	foreign := func(s sighting) bool { return in.disproves(op, s) }
	isOwn := func(ctx context.Context) bool {
		s, err := in.lookUnless(ctx, want, began, foreign)
		return err == nil && in.proves(op, s)
	}
	var made provider.Object
	outcome, failure := in.attend(gateway.Birth{VMID: op.VMID, SentBefore: resumed, IsOwn: isOwn}, func() (err error) {
		defer in.watchAllocation(ctx, step.Change, want, op)()
		made, err = in.remote.Apply(ctx, sent.Prior, sent.Planned, sent.Config)
		return err
	})
	if outcome == gateway.Lost {
		return in.none(), errTaken
	}
	got := in.guest(made.Value)
	answered := failure == nil && got.VMID == op.VMID
	if answered && op.UUID != "" && strings.EqualFold(op.UUID, got.Value.Get("smbios", "uuid").Text()) {
		if len(blocks(step.Planned.Value, "smbios")) == 0 {
			made.Value = withBlocks(made.Value, "smbios")
		}
		return made, nil
	}
	if ctx.Err() != nil {
		return in.none(), errors.Join(failure, ctx.Err())
	}

	s, err := in.lookUnless(ctx, want, began, foreign)
	cloned := answered && isClone(want) && !want.Container && s.name() == got.Name
	switch {
	case err != nil:
		return in.none(), errors.Join(failure, err)
	case s.free:
		return in.none(), errors.Join(cmp.Or(failure, notMade(want)), in.giveUp(ctx, op))
	case !cloned && !in.proves(op, s) && s.name() == want.Name: // it may be ours, so another try might make a twin
		return in.none(), errors.Join(failure, unproven(want))
	case !cloned && !in.proves(op, s):
		return in.none(), errTaken
	case answered && op.Mark != "":
		made.Value = in.convertClone(ctx, made, step.Config, s)
		return in.unmark(ctx, made, step.Planned.Value, op, s)
	}
	made, err = in.observe(ctx, step.Planned.Value, s)
	switch {
	case err != nil:
		return in.none(), errors.Join(failure, err)
	case !isBlank(want) || want.Template: // the provider had more to do after the first call
		return made, failure
	}
	return made, nil
}

// watchAllocation lets the next create at g's stores begin as soon as Proxmox
// has made g's disks. The provider would notice only at its next poll, up to a second later.
func (in *instance) watchAllocation(
	ctx context.Context, c *plan.Change, g guest.Guest, op *operation.Operation,
) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for isBlank(g) && sleep(ctx, allocationPoll) == nil {
			var config api.Config
			err := in.pve.Call(ctx, http.MethodGet, g.Ref().Path()+"/config", nil, &config)
			if err == nil && config.Get("lock") == "" && in.proves(op, sighting{ref: g.Ref(), config: config}) {
				in.supervisor.Allocated(in.items[c])
				return
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

// withClaim returns a create as the provider is to be sent it.
func (in *instance) withClaim(ctx context.Context, step engine.Step, op *operation.Operation) (engine.Step, error) {
	v := with(step.Planned.Value, attributes{"vm_id": cty.NumberIntVal(int64(op.VMID)), "started": cty.False})
	step.Planned.Value = v
	if op.Mark != "" {
		return in.withMark(ctx, step, op.Mark)
	}
	smbios := newBlock(v, "smbios", nil)
	if own := blocks(v, "smbios"); len(own) > 0 {
		smbios = own[0]
	}
	step.Planned.Value = withBlocks(v, "smbios", with(smbios, attributes{"uuid": cty.StringVal(op.UUID)}))
	return step, nil
}

func (in *instance) firstStart(ctx context.Context, made provider.Object) (provider.Object, error) {
	g := in.guest(made.Value)
	if err := in.start(ctx, g); err != nil {
		return made, err
	}
	made.Value = with(made.Value, attributes{"started": cty.True})
	if g.Container { // A read would also turn null collections into empty ones, which a create does not.
		now, err := in.reread(ctx, made)
		made.Value = withFrom(made.Value, now.Value, "ipv4", "ipv6")
		return made, err
	}
	var err error
	if g.Value.Get("reboot").Bool() {
		if made.Value, err = in.awaitAddresses(ctx, made.Value); err == nil {
			err = in.shutDown(ctx, g)
		}
		if err == nil {
			err = in.start(ctx, g)
		}
	}
	if err == nil {
		made.Value, err = in.awaitAddresses(ctx, made.Value)
	}
	return made, err
}

// reread reads a guest that must exist. It returns prior with any error.
func (in *instance) reread(ctx context.Context, prior provider.Object) (provider.Object, error) {
	now, err := in.read(ctx, prior)
	if err == nil && now.Value.IsNull() {
		err = fault.New(fault.Remote, "VM is gone", "%s was deleted during this run.", label(in.guest(prior.Value))).
			Then("Run again.")
	}
	if err != nil {
		return prior, err
	}
	return now, nil
}

func taken(name string, vmid int) error {
	return fault.New(fault.Remote, "VMID is taken",
		"Another guest took VMID %d before %s was made. That guest was left alone.", vmid, name).
		Then("Run again, with another vm_id if the configuration sets one.")
}

func notMade(g guest.Guest) error {
	return fault.New(fault.Remote, "VM was not made",
		"The provider reported %s as made, but Proxmox has no such guest.", label(g)).
		Then("Read the task log of %s, then run again.", g.Node)
}

func unproven(g guest.Guest) error {
	return fault.New(fault.Remote, "VM can't be told from another",
		"%s exists now, but nothing proves that this run made it. It was left as it is.", label(g)).
		Then("If it is yours, take it into the state with vms_state=adopted. Otherwise rename one of the two.")
}
