package guest_test

import (
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/guest/guesttest"
)

func TestLocate(t *testing.T) {
	for _, tc := range []struct {
		typ, value string
		power      guest.Power
	}{
		{guest.VMType, `vm_id = 7, id = "7"`, guest.On},
		{guest.VMType, `vm_id = 7, started = true, template = true`, guest.Off},
		{guest.VMType, `vm_id = 7, started = unknown`, guest.EitherPower},
		{guest.ContainerType, `vm_id = 7, started = false`, guest.Off},
		{"proxmox_cloned_vm", `id = 7, started = true`, guest.On},
		{"proxmox_virtual_environment_cloned_vm", `id = 7, started = false`, guest.Off},
		{"proxmox_vm", `id = 7`, guest.EitherPower},
		{"proxmox_virtual_environment_vm2", `id = 7, template = true`, guest.Off},
	} {
		want := guest.Location{
			Ref: api.Ref{Node: "pve1", VMID: 7, Container: tc.typ == guest.ContainerType}, Power: tc.power,
		}
		if got, ok := guest.Locate(tc.typ, guesttest.Value(t, `node_name = "pve1"`, tc.value)); !ok || got != want {
			t.Errorf("%s with %s is at %+v, want %+v", tc.typ, tc.value, got, want)
		}
	}
	if _, ok := guest.Locate("proxmox_virtual_environment_firewall_rules", guesttest.Value(t, `vm_id = 7`)); ok {
		t.Error("a guest's firewall was taken for a guest")
	}
	if _, ok := guest.Locate(guest.VMType, cty.NilVal); ok {
		t.Error("a null value was taken for a guest")
	}
}
