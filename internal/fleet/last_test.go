package fleet

import (
	"net/netip"
	"strings"
	"testing"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

func addrs(texts ...string) (list []netip.Addr) {
	for _, text := range texts {
		list = append(list, netip.MustParseAddr(text))
	}
	return list
}

func TestLast(t *testing.T) {
	home := review.Policy{Restart: "allow", Machine: addrs("127.0.0.1", "fe80::1", "192.0.2.1", "2001:db8::1"), Database: addrs("::ffff:192.0.2.2")}
	restarts := func(addresses ...string) review.Effect {
		return review.Effect{Running: true, Restart: review.Now, Addresses: addresses}
	}
	for name, tc := range map[string]struct {
		names         []string
		neighbour     string // the address of vm2, which is not in the plan
		effect        review.Effect
		last, warned  bool
		refusedSaying string
	}{
		"this machine":                 {effect: restarts("192.0.2.1"), last: true},
		"in another spelling":          {effect: restarts("2001:DB8:0::1/64"), last: true},
		"the database":                 {effect: restarts("192.0.2.2"), last: true},
		"by name":                      {names: []string{"VM1"}, effect: restarts(), last: true},
		"another VM is named":          {names: []string{"vm2"}, effect: restarts()},
		"a name that is no VM's":       {names: []string{"vn1"}, effect: restarts(), warned: true},
		"another host's VM is home":    {neighbour: "192.0.2.1/24", effect: restarts()},
		"a longer address is no match": {effect: restarts("192.0.2.10"), warned: true},
		"addresses that all have":      {effect: restarts("127.0.0.1", "fe80::1"), warned: true},
		"no restart, no warning":       {effect: review.Effect{Running: true}},
		"a stopped VM hosts nothing":   {names: []string{"vm1"}, effect: review.Effect{Addresses: []string{"192.0.2.1"}}},
		"a stop": {
			effect: review.Effect{Running: true, Stops: true, Addresses: []string{"192.0.2.2"}},
			last:   true, refusedSaying: "the state database's address 192.0.2.2",
		},
		"a disk move": {
			names: []string{"vm1"}, effect: review.Effect{Running: true, Restart: review.Now, NeedsOff: true},
			last: true, refusedSaying: "from elsewhere",
		},
	} {
		t.Run(name, func(t *testing.T) {
			policy, it := home, guest("vm1", plan.Change{Action: plan.Update}, tc.effect)
			policy.Last = tc.names
			policy.Schedule(it)
			v := checkLast(planOf(it), policy, must(NewTargets(standard, nil)), review.Roster{member("vm2", card("vmbr0", tc.neighbour))})
			if it.GoesLast() != tc.last || len(v.Warnings) > 0 != tc.warned {
				t.Errorf("last: %v; warnings: %v", it.GoesLast(), v.Warnings)
			}
			err := v.Refusals.Err()
			if (err != nil) != (tc.refusedSaying != "") || err != nil && !strings.Contains(err.Error(), tc.refusedSaying) {
				t.Errorf("refusal: %v", err)
			}
		})
	}
}

func TestAnUnchangedHomeSilencesTheWarning(t *testing.T) {
	policy := review.Policy{Restart: "allow", Machine: addrs("192.0.2.1")}
	own := guest("own", plan.Change{Action: plan.Keep}, review.Effect{Running: true, Addresses: []string{"192.0.2.1"}})
	other := guest("other", plan.Change{Action: plan.Update}, review.Effect{Running: true, Restart: review.Now})
	policy.Schedule(own)
	v := checkLast(planOf(own, other), policy, must(NewTargets(standard, nil)), nil)
	if own.GoesLast() || len(v.Warnings)+len(v.Refusals) > 0 {
		t.Errorf("got %v, %+v; want nothing", own.GoesLast(), v)
	}
}
