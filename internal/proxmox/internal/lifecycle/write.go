package lifecycle

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/provider"
)

// send has the provider apply the update, and does first what it can't.
func (r *updater) send(ctx context.Context) (provider.Object, error) {
	defer r.recordWrites()()
	r.opts.Gateway.Amend(r.pve.Endpoint(), r.before.VMID, func(options url.Values) {
		r.reattach(options)
		r.keepUnexpressed(options)
	})
	if r.before.Container {
		return r.applyAsWritten(ctx, r.remote, r.step.Prior, r.step.Planned)
	}
	if err := r.clearNetwork(ctx); err != nil {
		return r.none(), err
	}
	remote := r.remote
	sent := r.step.Planned
	prior, planned := aligned(r.step.Prior, sent.Value)
	prior, planned = withoutStaleFormat(prior, planned, r.step.Config)
	prior, planned, err := r.moveFirst(ctx, prior, planned)
	if err != nil {
		return r.none(), err
	}
	if r.deferred {
		if prior, err = r.grow(ctx, prior, r.after); err != nil {
			return r.none(), err
		}
		remote = remote.Without(func(f *fault.Fault) bool {
			return strings.Contains(f.Summary+f.Detail, "reboot_after_update")
		})
	}
	// Even where the plan foresaw no restart: another release of the provider may want one, and then warns instead.
	if r.deferred || r.before.Started && r.after.Started && r.item.KeepUp {
		planned = with(planned, attributes{"reboot_after_update": cty.False})
	}
	sent.Value = withoutAgentWait(planned)
	result, err := r.applyAsWritten(ctx, remote, withoutAgentWait(prior), sent)
	if err == nil && result.Value.IsNull() {
		err = hidden(r.before)
	}
	if err != nil {
		return r.none(), err
	}
	result.Value = withFrom(r.withAgentWait(result.Value, planned), r.step.Planned.Value, "reboot_after_update")
	result.Value = withDisks(result.Value, interfaces(r.step.Planned.Value))
	return result, nil
}

// clearNetwork deletes the DNS settings and the cards' addresses that cloud-init is to lose. The provider
// leaves them in place, and would restart the guest for the same difference on every run.
func (r *updater) clearNetwork(ctx context.Context) error {
	var emptied []string
	for _, option := range [][2]string{{"nameserver", "servers"}, {"searchdomain", "domain"}} {
		was := r.before.Value.Get("initialization", "dns", option[1])
		want := r.after.Value.Get("initialization", "dns", option[1])
		if len(was.Texts()) > 0 && len(want.Texts()) == 0 && want.Cty().IsWhollyKnown() {
			emptied = append(emptied, option[0])
		}
	}
	if want := r.after.Value.Get("initialization", "ip_config"); want.Cty().IsWhollyKnown() {
		cards := want.List()
		for i, was := range r.before.Value.Get("initialization", "ip_config").List() {
			if hasAddress(was) && (i >= len(cards) || !hasAddress(cards[i])) {
				emptied = append(emptied, "ipconfig"+strconv.Itoa(i))
			}
		}
	}
	if len(emptied) == 0 {
		return nil
	}
	if err := r.pve.SetConfig(ctx, r.before.Ref(), url.Values{"delete": {strings.Join(emptied, ",")}}); err != nil {
		return unanswered(r.before, "clear the network settings of", err)
	}
	return nil
}

func hasAddress(ipConfig guest.Value) bool {
	return slices.ContainsFunc([]string{"ipv4", "ipv6"}, func(family string) bool {
		return ipConfig.Get(family, "address").Text() != "" || ipConfig.Get(family, "gateway").Text() != ""
	})
}

// grow resizes the disks that are to grow, and returns prior with their new
// sizes. The provider refuses a resize beside a restart that it may not do.
func (in *instance) grow(ctx context.Context, prior cty.Value, after guest.Guest) (cty.Value, error) {
	before := in.guest(prior)
	disks := blocks(prior, "disk")
	for i, was := range before.Disks {
		want, _ := after.Disk(was.Interface)
		if want.SizeGB <= was.SizeGB {
			continue
		}
		params := url.Values{"disk": {was.Interface}, "size": {strconv.Itoa(want.SizeGB) + "G"}}
		bound := limit(before, "timeout_move_disk")
		if err := in.task(ctx, before, http.MethodPut, "/resize", params, bound); err != nil {
			return prior, unanswered(before, "grow "+was.Interface+" of", err)
		}
		disks[i] = with(disks[i], attributes{"size": cty.NumberIntVal(int64(want.SizeGB))})
	}
	return withBlocks(prior, "disk", disks...), nil
}

// recoverWrite looks at what a failed write left. If all was written, and only a power
// call or a read failed, it returns the guest for the update to go on. Otherwise it
// returns the failure, after starting a guest that the provider left switched off.
func (r *updater) recoverWrite(ctx context.Context, failure error) (provider.Object, error) {
	if ctx.Err() != nil {
		return unchanged(r.step), failure
	}
	s, status, err := r.lookAfterFault(ctx)
	if err != nil || s.free || s.otherKind {
		return unchanged(r.step), failure
	}
	g := r.before
	g.Node = s.ref.Node
	r.unsure = false // from here on it runs, or a start says why not
	left, err := r.account(ctx, g, false)
	if err != nil && status.Running() { // the update stays on record, so that the next run reads it
		return unchanged(r.step), errors.Join(failure, err)
	}
	// A read shows what is pending as if it were applied. Only a restart applies it, and none may run into a bad card.
	inForce := left.Empty() || r.item.Restarts() && !left.refused
	if now, ok := r.written(ctx, s); ok && inForce {
		r.mustRestart = true
		if !r.seen().Blocked { // which fails its host all the same
			r.say(g, "its settings are written, so the change goes on after this fault: %s",
				strings.ReplaceAll(failure.Error(), "\n", " "))
		}
		if r.after.Started && !r.guest(now.Value).Started {
			if err := r.start(ctx, g); err != nil {
				return now, err
			}
			now.Value = with(now.Value, attributes{"started": cty.True})
		}
		return now, nil
	}
	if !left.Empty() {
		failure = errors.Join(failure, notInForce(r.after, left.Leftover))
	}
	// The outcome is known now, and any restart stays on record.
	failure = errors.Join(failure, r.giveUp(ctx, r.change))
	switch {
	case status.Running() && (r.owed == nil || !r.owed.StartedAnew(status)):
		r.stillUp = true
	case !status.Running() && (r.before.Started || r.item.Down) && r.after.Started:
		failure = errors.Join(failure, r.start(ctx, g))
	}
	return unchanged(r.step), failure
}

// lookAfterFault returns the guest once any task of the failed write has ended.
// If the guest may be off, it sits out an outage for that.
func (r *updater) lookAfterFault(ctx context.Context) (s sighting, status api.Status, err error) {
	began := time.Now()
	look := func() (err error) {
		if s, err = r.look(ctx, r.before); err != nil || s.free || s.otherKind {
			return err
		}
		g := r.before
		g.Node = s.ref.Node
		if err := r.awaitTasks(ctx, g, began); err != nil {
			return err
		}
		status, err = r.pve.Status(ctx, s.ref)
		return err
	}
	if r.unsure {
		err = r.persist(ctx, r.before, look)
	} else {
		err = look()
	}
	return s, status, err
}

// written returns the guest if Proxmox has all of the update, but for a start or restart.
func (r *updater) written(ctx context.Context, s sighting) (provider.Object, bool) {
	_, _, removed := compare(interfaces(r.step.Prior), interfaces(r.step.Planned.Value))
	if slices.ContainsFunc(attached(s.config), func(name string) bool { return slices.Contains(removed, name) }) {
		return r.none(), false
	}
	seed := r.step.Planned
	seed.Value = cty.UnknownAsNull(seed.Value)
	now, err := r.reread(ctx, seed)
	if err != nil {
		return now, false
	}
	done := now
	if r.after.Started {
		done.Value = with(now.Value, attributes{"started": cty.True})
	}
	left, err := r.Plan(ctx, r.remote, done, r.step.Config)
	return now, err == nil && left.Value.RawEquals(done.Value)
}
