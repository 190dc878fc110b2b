package preflight

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"fleet.vms/internal/proxmox/internal/api"
)

const (
	leastMTU   = 576 // of a virtio card; 1 stands for its bridge's
	defaultMTU = 1500
)

// bridgeMTU returns the largest MTU that a bridge can have, or 0 if that is not known.
// Proxmox lists only an MTU that is set, and a Linux bridge with none has the least of its ports'.
func (s *subject) bridgeMTU(ctx context.Context, b api.Interface) int {
	if b.MTU != 0 || b.Type != "bridge" || b.Ports == nil {
		return int(b.MTU)
	}
	all, err := s.server.interfaces(ctx, s.after.Node)
	if !s.answered("the bridge's MTU", err) {
		return 0
	}
	var mtus []int
	for _, port := range strings.FieldsFunc(*b.Ports, isSeparator) {
		mtus = append(mtus, portMTU(all, port))
	}
	if len(mtus) == 0 {
		return defaultMTU
	}
	return slices.Min(mtus)
}

// portMTU follows a VLAN down to the device that it rests on. Where that leads to another bridge, it returns 0.
func portMTU(all []api.Interface, name string) int {
	for range len(all) + 1 {
		var port api.Interface
		if i := slices.IndexFunc(all, func(have api.Interface) bool { return have.Name == name }); i >= 0 {
			port = all[i]
		}
		lower := cmp.Or(port.RawDevice, name[:max(0, strings.LastIndex(name, "."))])
		switch {
		case port.MTU != 0:
			return int(port.MTU)
		case lower != "":
			name = lower
		case port.Name == "" || port.Type == "bridge": // a bridge that the token can't see is not listed
			return 0
		default:
			return defaultMTU
		}
	}
	return 0
}

func (v *server) interfaces(ctx context.Context, node string) ([]api.Interface, error) {
	return once(v, "interfaces "+node, func() ([]api.Interface, error) { return v.Interfaces(ctx, node) })
}
