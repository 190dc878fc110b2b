package operation

import (
	"testing"

	"fleet.vms/internal/proxmox/internal/api"
)

const inForce = "virtio=02:00:00:00:00:01,bridge=vmbr0"

func waitingCard(option string) []api.Waiting {
	return []api.Waiting{{Key: "net0", Value: inForce, Pending: new(api.Text(option))}}
}

func TestWhatPlugsACardAfterAFailure(t *testing.T) {
	const (
		typo   = "virtio=02:00:00:00:00:01,bridge=vmbr9"
		moved  = "virtio=02:00:00:00:00:01,bridge=vmbr1"
		jumbo  = inForce + ",mtu=9000"
		queues = inForce + ",queues=4"
	)
	for name, c := range map[string]struct {
		failed  []string
		now     string
		plugged bool
	}{
		"bridge, taken back":       {[]string{typo}, inForce, false},
		"bridge, then firewall":    {[]string{typo}, inForce + ",firewall=1", false},
		"bridge, then bridge":      {[]string{typo}, moved, true},
		"bridge, then queues":      {[]string{typo}, queues, true},
		"MTU, taken back":          {[]string{jumbo}, inForce, false},
		"MTU, then bridge":         {[]string{jumbo}, moved, false},
		"MTU, then queues":         {[]string{jumbo}, queues, true},
		"MTU, then removed":        {[]string{jumbo}, "", true},
		"queues, then VLAN":        {[]string{queues}, inForce + ",tag=7", false},
		"model, then bridge":       {[]string{"e1000=02:00:00:00:00:01,bridge=vmbr0"}, moved, false},
		"MAC, then bridge":         {[]string{"virtio=02:00:00:00:00:02,bridge=vmbr0"}, moved, false},
		"MTU, bridge, then bridge": {[]string{jumbo, typo}, moved, false},
		"bridge, MTU, then bridge": {[]string{typo, jumbo}, moved, false},
	} {
		t.Run(name, func(t *testing.T) {
			var left Leftover
			for _, option := range c.failed {
				left = left.With(NewBaseline(nil, nil).Left(waitingCard(option), false))
			}
			if rest := left.Remaining(nil, api.Config{"net0": api.Text(c.now)}); rest.Empty() != c.plugged {
				t.Errorf("left: %v", rest)
			}
		})
	}
}

func TestADeviceThatAnotherToolLeftPending(t *testing.T) {
	for hotplug, lost := range map[api.Text]bool{"": true, "1": true, "disk,network": true, "0": false, "disk": false} {
		before := NewBaseline(waitingCard(inForce+",mtu=9000"), api.Config{"hotplug": hotplug})
		if rest := before.Left(nil, true).Remaining(nil, api.Config{"net0": inForce}); rest.Empty() == lost {
			t.Errorf("with hotplug %q, its undoing leaves %v", hotplug, rest)
		}
	}
}
