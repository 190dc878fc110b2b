package operation

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
)

// This text must never change: later releases have to settle what the first began.
const formatOne = `{"format":1,"run":"R","entries":[
{"begin":{"address":"a","action":"create","provider":"p","time":"2026-12-25T08:00:00Z",
 "detail":{"vmid":100,"node":"pve1","name":"a","uuid":"5b0c1f0e-6d0a-4a53-9d5e-0c8f6a1b7e42"}}},
{"owe":{"address":"b","reasons":["cores 2 -> 4"],"time":"2026-12-25T08:00:00Z",
 "detail":{"provider":"p","vmid":101,"node":"pve2","pid":4242,"uptime":900,"agent":2,"pending":true,"digest":"d"}}}]}`

func TestDetailsInFormatOneAreRead(t *testing.T) {
	j := journal.New(nil, "")
	if _, err := j.Load(func() ([][]byte, error) { return [][]byte{[]byte(formatOne)}, nil }); err != nil {
		t.Fatal(err)
	}
	got := Read(j.Operations(), state.New(), nil)
	for i, want := range []Detail{
		{Identity: guest.Identity{VMID: 100, UUID: "5b0c1f0e-6d0a-4a53-9d5e-0c8f6a1b7e42"}, Provider: "p", Node: "pve1", Name: "a"},
		{Identity: guest.Identity{VMID: 101}, Provider: "p", Node: "pve2", PID: 4242, Uptime: 900, Agent: Addressed, Pending: true, Digest: "d"},
	} {
		if !reflect.DeepEqual(got[i].Detail, want) {
			t.Errorf("got %+v, want %+v", got[i].Detail, want)
		}
	}
}

func server(key string) string {
	return `provider["registry.opentofu.org/bpg/proxmox"].pve["` + key + `"]`
}

// onlyZ knows the endpoint of the server z alone, which is another cluster's.
type onlyZ struct{}

func (onlyZ) Endpoint(provider addr.ProviderConfig) string {
	if provider.String() == server("z") {
		return "theirs"
	}
	return ""
}

// held is a VM with VMID 100 in the state.
type held struct{ name, server, mac string }

func stateOf(t *testing.T, guests ...held) *state.State {
	s := state.New()
	for _, g := range guests {
		provider, err := addr.ParseProviderConfig(server(g.server))
		if err != nil {
			t.Fatal(err)
		}
		s.Apply(state.Edit{
			Addr: addr.Instance{Resource: addr.Resource{Mode: addr.Managed, Type: guest.VMType, Name: g.name}},
			Object: &state.Object{
				Provider: provider, Attributes: fmt.Appendf(nil, `{"vm_id":100,"network_device":[{"mac_address":%q}]}`, g.mac),
			},
		})
	}
	return s
}

func TestAnOperationFindsItsGuestWhateverIsRenamed(t *testing.T) {
	for name, tc := range map[string]struct {
		kind  journal.Kind
		macs  []string
		state []held
		want  string
	}{
		"address and server renamed":      {Restart, []string{"A"}, []held{{"new", "y", "A"}}, "new"},
		"two servers' keys swapped":       {Restart, []string{"A"}, []held{{"old", "x", "B"}, {"other", "y", "A"}}, "other"},
		"its VMID on another server":      {Restart, []string{"A"}, []held{{"other", "y", "B"}}, ""},
		"no proof, server renamed":        {Restart, nil, []held{{"old", "y", "A"}, {"other", "x", "B"}}, "old"},
		"no proof, address renamed":       {Restart, nil, []held{{"new", "x", "A"}, {"other", "y", "B"}}, "new"},
		"no proof, both renamed":          {Restart, nil, []held{{"new", "y", "A"}}, "new"},
		"no proof, and two candidates":    {Restart, nil, []held{{"new", "y", "A"}, {"other", "z", "B"}}, ""},
		"its MAC on two clusters":         {Restart, []string{"A"}, []held{{"a", "y", "A"}, {"old", "x", "A"}}, "old"},
		"its MAC on another cluster only": {Delete, []string{"A"}, []held{{"a", "z", "A"}}, ""},
		"no proof, and another cluster":   {Restart, nil, []held{{"a", "z", "A"}}, ""},
		"a create has no heir":            {Create, nil, []held{{"new", "y", "A"}}, ""},
	} {
		detail, err := json.Marshal(Detail{Identity: guest.Identity{VMID: 100, MACs: tc.macs}, Provider: server("x"), Cluster: "ours"})
		if err != nil {
			t.Fatal(err)
		}
		record := journal.Operation{Kind: tc.kind, Address: guest.VMType + ".old", Detail: detail}
		got := ""
		if holder := Read([]journal.Operation{record}, stateOf(t, tc.state...), onlyZ{})[0].Holder; holder != nil {
			got = holder.Addr.Resource.Name
		}
		if got != tc.want {
			t.Errorf("%s: it is held by %q, want %q", name, got, tc.want)
		}
	}
}
