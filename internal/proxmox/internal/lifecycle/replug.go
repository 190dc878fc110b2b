package lifecycle

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

// replug has Proxmox try again to plug each card that it could not, as the update is to leave it. A guest does not
// start with such a card, and a token may not see whether its bridge is there by now. Another node can't be tried.
func (r *updater) replug(ctx context.Context) error {
	if r.owed == nil || len(r.owed.Cards) == 0 || !r.before.Started || !r.item.Restarts() ||
		r.before.Node != r.after.Node {
		return nil
	}
	pending, err := r.pve.Pending(ctx, r.before.Ref())
	if err != nil {
		return unanswered(r.before, "read what is pending on", err)
	}
	for _, card := range r.owed.Refused(pending) {
		option, stays := r.plannedCard(card)
		if !stays {
			continue
		}
		err := r.pve.SetConfig(ctx, r.before.Ref(), url.Values{card.Key: {option}})
		if api.IsDeviceHeld(err) { // that is what a restart is for
			continue
		}
		if err != nil {
			return fault.New(fault.Remote, "VM would not start again",
				"%s of %s may be on no network, and Proxmox still can't plug it: %w. Its restart stays owed.",
				card.Key, label(r.before), err).
				Then("Mend its bridge, VLAN or MTU on node %s, or take the edit back. Then run again.", r.before.Node)
		}
		if err := r.notePlugged(ctx, card.Key); err != nil {
			return err
		}
	}
	return nil
}

// notePlugged records what is left now that Proxmox has taken a card's option, which it may do and plug nothing.
func (r *updater) notePlugged(ctx context.Context, card string) error {
	pending, err := r.pve.Pending(ctx, r.before.Ref())
	if err != nil {
		return unanswered(r.before, "read what is pending on", err)
	}
	config, err := r.pve.Config(ctx, r.before.Ref())
	if err != nil {
		return unanswered(r.before, "read", err)
	}
	r.owed.SetLeftover(r.owed.Remaining(pending, config))
	if _, unplugged := r.owed.Cards[card]; !unplugged {
		r.say(r.before, "%s is plugged in again", card)
	}
	return r.write(ctx, r.owed, r.address)
}

// plannedCard returns a pending card with those of the update's changes that a plug can fail on,
// or false if the update removes it.
func (r *updater) plannedCard(card api.Waiting) (option string, stays bool) {
	block := r.before.CardBlock()
	i, _ := strconv.Atoi(strings.TrimPrefix(card.Key, "net"))
	was, want := blocks(r.step.Prior, block), blocks(r.step.Planned.Value, block)
	switch {
	case i >= len(was):
		return string(*card.Pending), true
	case i >= len(want) || !guest.Of(want[i]).Get("enabled").BoolOr(true):
		return "", false
	}
	return editedCard(string(*card.Pending), guest.Of(was[i]), guest.Of(want[i])), true
}

// cardParts gives the part of a card's option for each attribute that a plug can fail on, but for the model.
var cardParts = [][2]string{
	{"bridge", "bridge"}, {"vlan_id", "tag"}, {"trunks", "trunks"}, {"mtu", "mtu"}, {"queues", "queues"},
}

func editedCard(option string, was, want guest.Value) string {
	parts := strings.Split(option, ",")
	for _, names := range cardParts {
		value := want.Get(names[0])
		if value.Unknown() || partText(value) == partText(was.Get(names[0])) {
			continue
		}
		parts = slices.DeleteFunc(parts, func(part string) bool { return strings.HasPrefix(part, names[1]+"=") })
		if text := partText(value); text != "" {
			parts = append(parts, names[1]+"="+text)
		}
	}
	if from, to := was.Get("model").Text(), want.Get("model").Text(); from != "" && to != "" {
		for i, part := range parts {
			if mac, ok := strings.CutPrefix(part, from+"="); ok {
				parts[i] = to + "=" + cmp.Or(want.Get("mac_address").Text(), mac)
			}
		}
	}
	return strings.Join(parts, ",")
}

// partText returns an attribute as a card's option has it, or "" if that leaves it out.
func partText(v guest.Value) string {
	if n := v.Int(); n != 0 {
		return strconv.Itoa(n)
	}
	return v.Text()
}
