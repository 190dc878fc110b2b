package proxmox

import (
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/lifecycle"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
)

// IsGuest reports whether r is a managed VM or container.
func IsGuest(r addr.Resource) bool { return guest.Is(r) }

// SameGuest reports whether two objects of a state are records of one guest.
func SameGuest(a, b *state.Object) bool { return guest.Same(a, b) }

// Facts returns what a play is told of the guest that an unmarked value describes.
func Facts(r addr.Resource, provider addr.ProviderConfig, value cty.Value) map[string]any {
	return guest.Read(r.Type, value).Facts(provider)
}

// OwedTo returns the present addresses of the guests that are owed a restart, sorted. It does not ask Proxmox.
func OwedTo(j *journal.Journal, s *state.State) []string { return lifecycle.OwedTo(j, s) }
