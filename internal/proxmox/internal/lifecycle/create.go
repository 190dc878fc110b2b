package lifecycle

import (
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
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// collisions bounds how often a chosen VMID may be snatched before the create reaches Proxmox.
const collisions = 3

const allocationPoll = 250 * time.Millisecond

// errTaken means that another guest has the VMID.
var errTaken = errors.New("the VMID is taken")

// create has the provider make the guest switched off, and starts it only once
// it is known to be ours: the provider reports a create on a taken VMID as a
// success, and would start the other guest.
func (in *instance) create(ctx context.Context, step engine.Step) (provider.Object, error) {
	made, err := in.allocate(ctx, step)
	in.stores.Allocated(in.items[step.Change])
	want := in.guest(step.Planned.Value)
	if err != nil {
		return made, err
	}
	if err := in.opts.Journal.Pay(ctx, in.address); err != nil { // a predecessor's restart
		return made, whole{err}
	}
	if want.Template {
		made.Value = withFrom(made.Value, step.Planned.Value, "started")
	}
	if !want.Started {
		return made, nil
	}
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
	c, made, err := in.resume(ctx, step)
	if err != nil || !made.Value.IsNull() {
		return made, err
	}
	for try := 1; ; try++ {
		if c.VMID == 0 {
			if c, err = in.newClaim(ctx, want); err != nil {
				return in.none(), err
			}
		}
		if err := in.begin(ctx, plan.Create, c); err != nil {
			return in.none(), err
		}
		made, err := in.make(ctx, step, c)
		if !errors.Is(err, errTaken) {
			return made, err
		}
		if want.VMID != 0 || try == collisions {
			return in.none(), errors.Join(taken(want.Name, c.VMID), in.opts.Journal.Settle(ctx, in.address))
		}
		c = claim{}
	}
}

// resume returns the guest that an unsettled create made or, if it made none,
// its claim. Using that again turns a request that is still on its way into a collision rather than a twin.
func (in *instance) resume(ctx context.Context, step engine.Step) (claim, provider.Object, error) {
	want := in.guest(step.Planned.Value)
	u, ok := in.intents[in.address]
	if !ok || !u.is(plan.Create) || u.Provider != in.remote.Provider.String() {
		return claim{}, in.none(), nil
	}
	s, err := in.lookWhenIdle(ctx, u.on(want), u.Time)
	if err != nil {
		return claim{}, in.none(), err
	}
	if u.matches(s) && in.owners()[in.identity(u.VMID)] == "" {
		made, err := in.observe(ctx, step.Planned.Value, s)
		return claim{}, made, err
	}
	usable := want.VMID == u.VMID || want.VMID == 0 && !slices.Contains(in.opts.Pinned, u.VMID)
	if !s.free || !usable {
		return claim{}, in.none(), nil
	}
	return claimFor(want, u.VMID, u.UUID), in.none(), nil
}

func (in *instance) newClaim(ctx context.Context, want guest.Guest) (claim, error) {
	if want.VMID == 0 {
		vmid, err := in.chooseVMID(ctx, want)
		return claimFor(want, vmid, ""), err
	}
	free, err := in.pve.Free(ctx, want.VMID)
	if err != nil {
		return claim{}, unanswered(want, "check the VMID of", err)
	}
	if !free {
		return claim{}, taken(want.Name, want.VMID)
	}
	return claimFor(want, want.VMID, ""), nil
}

// claimFor takes the configured UUID if there is one, else the earlier one, else a new one.
func claimFor(want guest.Guest, vmid int, earlier string) claim {
	c := claim{VMID: vmid, Node: want.Node, Name: want.Name}
	switch own := want.Value.Get("smbios", "uuid").Text(); {
	case want.Container || isClone(want):
	case own != "":
		c.UUID = own
	case earlier != "":
		c.UUID = earlier
	default:
		c.UUID = uuid.NewString()
	}
	return c
}

// on returns g at the claimed place.
func (c claim) on(g guest.Guest) guest.Guest {
	g.VMID, g.Node = c.VMID, c.Node
	return g
}

// matches reports whether what is under the claimed VMID is the guest that was claimed.
func (c claim) matches(s sighting) bool {
	return !s.free && !s.otherKind && c.provenBy(s.config.Part("smbios1", "uuid"), s.name())
}

func (c claim) provenBy(id, name string) bool {
	if c.UUID != "" {
		return strings.EqualFold(c.UUID, id)
	}
	return c.Name == name
}

// make sends one create, and finds out what came of it.
func (in *instance) make(ctx context.Context, step engine.Step, c claim) (provider.Object, error) {
	sent, began := step.Planned, time.Now()
	sent.Value = c.into(sent.Value)
	stop := in.watchAllocation(ctx, step.Change, in.guest(sent.Value))
	made, failure := in.remote.Apply(ctx, step.Prior, sent, step.Config)
	stop()
	got := in.guest(made.Value)
	if failure == nil && got.VMID == c.VMID && c.provenBy(got.Value.Get("smbios", "uuid").Text(), got.Name) {
		if !got.Container && len(blocks(step.Planned.Value, "smbios")) == 0 {
			made.Value = withBlocks(made.Value, "smbios")
		}
		return made, nil
	}
	if ctx.Err() != nil {
		return in.none(), errors.Join(failure, ctx.Err())
	}

	want := c.on(in.guest(step.Planned.Value))
	s, err := in.lookWhenIdle(ctx, want, began)
	switch {
	case err != nil:
		return in.none(), errors.Join(failure, err)
	case s.free && failure == nil:
		failure = fault.New(fault.Remote, "VM was not made", "The provider reported %s as made, but Proxmox has no such guest.", label(want)).
			Then("Read the task log of %s, then run again.", c.Node)
		fallthrough
	case s.free:
		return in.none(), errors.Join(failure, in.opts.Journal.Settle(ctx, in.address))
	case !c.matches(s):
		return in.none(), errTaken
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
func (in *instance) watchAllocation(ctx context.Context, c *plan.Change, g guest.Guest) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for isBlank(g) && sleep(ctx, allocationPoll) == nil {
			var config api.Config
			if in.pve.Call(ctx, http.MethodGet, g.Ref().Path()+"/config", nil, &config) == nil && config.Get("lock") == "" {
				in.stores.Allocated(in.items[c])
				return
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

// into returns a planned guest as the provider is to make it.
func (c claim) into(v cty.Value) cty.Value {
	v = with(v, attributes{"vm_id": cty.NumberIntVal(int64(c.VMID)), "started": cty.False})
	if c.UUID == "" {
		return v
	}
	id := attributes{"uuid": cty.StringVal(c.UUID)}
	if own := blocks(v, "smbios"); len(own) > 0 {
		return withBlocks(v, "smbios", with(own[0], id))
	}
	return withBlocks(v, "smbios", newBlock(v, "smbios", id))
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
			err = in.restart(ctx, g)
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
		err = fault.New(fault.Remote, "VM is gone", "%s was deleted during this run.", label(in.guest(prior.Value))).Then("Run again.")
	}
	if err != nil {
		return prior, err
	}
	return now, nil
}

func taken(name string, vmid int) error {
	return fault.New(fault.Remote, "VMID is taken", "Another guest took VMID %d before %s was made. That guest was left alone.", vmid, name).
		Then("Run again, with another vm_id if the entry sets one.")
}
