package throttle_test

import (
	"net/netip"
	"slices"
	"testing"

	"fleet.vms/internal/throttle"
)

func TestLocate(t *testing.T) {
	machine, database := throttle.Locate(t.Context(), []string{"/run/postgresql", "192.0.2.7"})
	if len(database) != 1 || database[0].Unmap().String() != "192.0.2.7" {
		t.Errorf("database: %v", database)
	}
	if !slices.ContainsFunc(machine, netip.Addr.IsLoopback) {
		t.Errorf("machine: %v", machine)
	}
}
