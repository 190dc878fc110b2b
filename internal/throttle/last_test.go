package throttle_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/throttle"
	"fleet.vms/internal/tofu/plan"
)

func addrs(texts ...string) (list []netip.Addr) {
	for _, text := range texts {
		list = append(list, netip.MustParseAddr(text))
	}
	return list
}

func TestLast(t *testing.T) {
	home := throttle.Home{Machine: addrs("127.0.0.1", "fe80::1", "192.0.2.1", "2001:db8::1"), Database: addrs("::ffff:192.0.2.2")}
	restarts := func(addresses ...string) plan.Effect {
		return plan.Effect{Running: true, Restarts: true, Addresses: addresses}
	}
	for name, tc := range map[string]struct {
		names         []string
		neighbour     string // the address of vm2, which is not in the plan
		effect        plan.Effect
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
		"no restart, no warning":       {effect: plan.Effect{Running: true}},
		"a stopped VM hosts nothing":   {names: []string{"vm1"}, effect: plan.Effect{Addresses: []string{"192.0.2.1"}}},
		"a stop": {
			effect: plan.Effect{Running: true, Stops: true, Addresses: []string{"192.0.2.2"}},
			last:   true, refusedSaying: "the state database's address 192.0.2.2",
		},
		"a disk move": {
			names: []string{"vm1"}, effect: plan.Effect{Running: true, Restarts: true, NeedsOff: true},
			last: true, refusedSaying: "from elsewhere",
		},
	} {
		t.Run(name, func(t *testing.T) {
			home, c := home, change("vm1", tc.effect)
			home.Names, home.Fleet = tc.names, map[string]string{"vm2": tc.neighbour}
			last, warnings, err := home.Last(&plan.Plan{Changes: []*plan.Change{c}})
			if last.Has(c) != tc.last || len(warnings) > 0 != tc.warned {
				t.Errorf("last: %v; warnings: %v", last.Has(c), warnings)
			}
			if (err != nil) != (tc.refusedSaying != "") || err != nil && !strings.Contains(err.Error(), tc.refusedSaying) {
				t.Errorf("refusal: %v", err)
			}
		})
	}
}

func TestAnUnchangedHomeSilencesTheWarning(t *testing.T) {
	own := change("own", plan.Effect{Running: true, Addresses: []string{"192.0.2.1"}})
	own.Action = plan.Keep
	last, warnings, err := throttle.Home{Machine: addrs("192.0.2.1")}.Last(&plan.Plan{Changes: []*plan.Change{own, restart("other")}})
	if len(last) > 0 || len(warnings) > 0 || err != nil {
		t.Errorf("got %v, %v, %v; want nothing", last, warnings, err)
	}
}

func TestLocate(t *testing.T) {
	home := throttle.Locate(t.Context(), []string{"/run/postgresql", "192.0.2.7"}, nil)
	if len(home.Database) != 1 || home.Database[0].Unmap().String() != "192.0.2.7" {
		t.Errorf("database: %v", home.Database)
	}
	if !slices.ContainsFunc(home.Machine, netip.Addr.IsLoopback) {
		t.Errorf("machine: %v", home.Machine)
	}
}
