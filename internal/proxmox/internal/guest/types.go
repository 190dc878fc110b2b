package guest

import (
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/tofu/addr"
)

// The provider's newer types of VM, each under its short and its long name. They keep the VMID in id,
// and their devices in maps by slot. A cloned VM manages only what its configuration names.
var (
	clonedTypes = []string{"proxmox_cloned_vm", "proxmox_virtual_environment_cloned_vm"}
	bareTypes   = []string{"proxmox_vm", "proxmox_virtual_environment_vm2"}
)

// KeyedTypes returns the names of the newer types of VM.
func KeyedTypes() []string { return slices.Concat(clonedTypes, bareTypes) }

// IsCloned reports whether typ is proxmox_cloned_vm, under either name.
func IsCloned(typ string) bool { return slices.Contains(clonedTypes, typ) }

// IsKeyed reports whether typ is one of the newer types of VM, whose devices are keyed by slot.
func IsKeyed(typ string) bool { return IsCloned(typ) || slices.Contains(bareTypes, typ) }

// IsAny reports whether r is a managed guest of any of the provider's types.
func IsAny(r addr.Resource) bool { return Is(r) || r.Mode == addr.Managed && IsKeyed(r.Type) }

// Power is the state that a value wants its guest in.
type Power int

// The states of power.
const (
	EitherPower Power = iota // its type does not manage that, or only the apply knows
	On
	Off
)

// Location is which guest a value stands for. What is null or not known yet is zero.
type Location struct {
	api.Ref
	Power Power // in a refreshed value, the state that it is in
}

// Locate returns the VMID, the node and the wanted power of a value of any of the provider's guest types.
// It reports false for a null value, and for any other type.
func Locate(typ string, v cty.Value) (Location, bool) {
	value := Of(v)
	if value.Cty().IsNull() || !IsAny(addr.Resource{Mode: addr.Managed, Type: typ}) {
		return Location{}, false
	}
	id := "vm_id"
	if IsKeyed(typ) {
		id = "id"
	}
	at := Location{Ref: api.Ref{
		Node: value.Get("node_name").Text(), VMID: max(0, value.Get(id).Int()), Container: typ == ContainerType,
	}}
	switch started := value.Get("started"); {
	case value.Get("template").Bool():
		at.Power = Off
	case slices.Contains(bareTypes, typ), started.Unknown():
	case started.BoolOr(true):
		at.Power = On
	default:
		at.Power = Off
	}
	return at, true
}
