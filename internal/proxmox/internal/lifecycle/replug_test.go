package lifecycle

import (
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
)

func TestACardIsTriedAsItIsToBe(t *testing.T) {
	const pending = "virtio=02:00:00:00:00:01,bridge=vmbr9,tag=7,firewall=1"
	text, number := cty.StringVal, cty.NumberIntVal
	was := cty.ObjectVal(attributes{
		"model": text("virtio"), "mac_address": text("02:00:00:00:00:01"), "bridge": text("vmbr9"),
		"vlan_id": number(7), "trunks": text(""), "queues": number(0), "firewall": cty.True,
	})
	for want, edit := range map[string]attributes{
		pending:                            {"firewall": cty.False, "mac_address": cty.UnknownVal(cty.String)},
		pending + ",trunks=10;20,queues=2": {"trunks": text("10;20"), "queues": number(2)},

		"virtio=02:00:00:00:00:01,firewall=1,bridge=vmbr0":      {"bridge": text("vmbr0"), "vlan_id": number(0)},
		"e1000=02:00:00:00:00:01,bridge=vmbr9,tag=7,firewall=1": {"model": text("e1000")},

		"virtio=02:00:00:00:00:02,bridge=vmbr9,tag=7,firewall=1": {"mac_address": text("02:00:00:00:00:02")},
	} {
		if got := editedCard(pending, guest.Of(was), guest.Of(with(was, edit))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
