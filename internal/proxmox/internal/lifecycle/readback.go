package lifecycle

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// noteEchoes records the echoes that a step has left. The step has succeeded, and stands whatever goes wrong here.
func (in *instance) noteEchoes(ctx context.Context, step engine.Step, result provider.Object) {
	if step.Planned.Value.IsNull() {
		in.remember(ctx, &memo{key: in.memoKey(in.guest(step.Prior))})
		in.rememberDisks(ctx, &formerDisks{key: formerDisksKey(in.pve.Endpoint(), in.guest(step.Prior).VMID)})
		return
	}
	var known operation.Echoes
	if !step.Prior.IsNull() {
		known = in.recall(in.guest(step.Prior))
	}
	g := in.guest(result.Value)
	now, echoes := in.readBack(ctx, step, result)
	for path, read := range echoes.From(now) {
		known.Add(path, impact.Canonical(read), impact.Canonical(echoes[path]))
	}
	if len(echoes) > 0 && !step.Prior.IsNull() { // a create knows nothing of ignore_changes
		in.remote.Warn(inVain(g, echoes))
	}
	known.Identity = g.Identity()
	in.remember(ctx, &memo{key: in.memoKey(g), Echoes: known})
}

// readBack returns the guest as the next run will read it, and the echoes in that, with the values that were written.
func (in *instance) readBack(ctx context.Context, step engine.Step, result provider.Object) (cty.Value, impact.Parts) {
	// The provider ends with a read, so a step that left no difference costs no further request.
	suspects := unread(step.Planned.Value, result.Value)
	maps.Copy(suspects, in.plannedAgain(ctx, result, step.Config))
	var changed impact.Parts
	if !step.Prior.IsNull() {
		changed = settingsIn(impact.Differing(step.Prior, step.Planned.Value))
		maps.DeleteFunc(suspects, func(path string, _ cty.Value) bool { return !changed.Overlap(path) })
	}
	blocked := in.opts.Gateway.Seen(in.pve.Endpoint(), in.guest(result.Value).VMID).Blocked // so not all was written
	if len(suspects) == 0 || blocked {
		return result.Value, nil
	}
	now, err := in.reread(ctx, result)
	if err != nil {
		return result.Value, nil
	}
	t := trial{typ: in.remote.Addr.Resource.Type, before: step.Prior, now: now.Value, changed: changed}
	echoes := in.plannedAgain(ctx, now, step.Config)
	maps.DeleteFunc(echoes, func(path string, wanted cty.Value) bool {
		return !suspects.Overlap(path) || !t.provesEcho(path, wanted)
	})
	return now.Value, echoes
}

// unread returns the settings that were written, and came back blank. The provider
// leaves a block that it did not find as an empty one, and misses it only after one more read.
func unread(written, read cty.Value) impact.Parts {
	parts := settingsIn(impact.Differing(read, written))
	for path, part := range parts.From(read) {
		if impact.Canonical(part) != "" {
			delete(parts, path)
		}
	}
	return parts
}

// plannedAgain returns the settings that the provider would change of a guest as it was read.
func (in *instance) plannedAgain(ctx context.Context, read provider.Object, config cty.Value) impact.Parts {
	read.Value = cty.UnknownAsNull(read.Value)
	config = impact.Attainable(in.remote.Addr.Resource.Type, read.Value, config, config)
	quiet := in.remote.Without(func(*fault.Fault) bool { return true })
	planned, err := planPaired(ctx, quiet, read, config)
	if err != nil {
		return nil
	}
	return settingsIn(impact.Differing(read.Value, planned.Value))
}

// noSettings are the attributes that no write sets. What others do to them a moment later is no echo.
var noSettings = []string{"id", "vm_id", "node_name", "started", "template", "clone"}

// settingsIn takes those out of some parts, along with what the provider only reports.
func settingsIn(parts impact.Parts) impact.Parts {
	maps.DeleteFunc(parts, func(path string, wanted cty.Value) bool {
		attribute, _, _ := strings.Cut(path, "[")
		return !wanted.IsKnown() || slices.Contains(noSettings, attribute)
	})
	return parts
}

// trial is a create or an update, with what came of it.
type trial struct {
	typ         string
	before, now cty.Value
	changed     impact.Parts // by an update
}

// asInUpdate matches what the provider writes to a new clone just as it does in an update, and never removes.
var asInUpdate = regexp.MustCompile(`^initialization\[0]\.(user_account|ip_config)`)

// provesEcho reports whether one more update could do nothing for a part that still differs. Often it could:
// the provider sends no blank value with a new block, leaves a clone what it inherits, and may skip one change
// for another. In doubt there is no echo, since that update then either works or proves it.
func (t trial) provesEcho(path string, wanted cty.Value) bool {
	if g := guest.Read(t.typ, t.now); t.before.IsNull() && isClone(g) {
		return !g.Container && asInUpdate.MatchString(path)
	}
	if !t.before.IsNull() {
		moved := impact.Differing(t.before, t.now)
		if !slices.ContainsFunc(slices.Collect(maps.Keys(t.changed)), moved.Overlap) {
			return true // the very same update would follow
		}
		if !moved.Overlap(path) {
			return false
		}
	}
	// It was sent, and has had its effect. That is proof enough where another try would cost a restart.
	again := impact.Parts{path: wanted}.Into(t.now)
	return impact.Canonical(wanted) != "" && impact.Judge(t.typ, t.now, again).Restart
}
