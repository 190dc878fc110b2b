package walk_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"fleet.vms/tests/kit/testkit"
)

// state is the stored state, as tofu reads it.
type state struct {
	sum     string // of the row, which spares a reading while it stays the same
	objects []object
	outputs map[string]any
}

// object is one VM in the state.
type object struct {
	address string
	name    string // its entry's key
	server  string // its server's key
	vmid    int
	mac     string
	tainted bool
}

// is needs the MAC, since the VMID may have passed to another guest.
func (o object) is(g guest) bool { return o.vmid == g.VMID && strings.EqualFold(o.mac, g.MAC("net0")) }

func (s state) holds(g guest) bool {
	return slices.ContainsFunc(s.objects, func(o object) bool { return o.is(g) })
}

// keyOf returns the key in an address such as module.vm["a1"].
func keyOf(address string) string {
	_, rest, _ := strings.Cut(address, `["`)
	key, _, _ := strings.Cut(rest, `"]`)
	return key
}

func (w *walk) readState() state {
	const query = "SELECT md5(data) FROM terraform_remote_state.states"
	s := state{sum: fmt.Sprint(testkit.PostgresQuery(w.t, w.database.URL(), query))}
	if s.sum == w.state.sum {
		return w.state
	}
	var stored struct {
		Outputs   map[string]any
		Resources []struct {
			Module, Type, Name, Provider string
			Instances                    []struct {
				Status, Provider string
				Attributes       json.RawMessage
			}
		}
	}
	w.decode(w.fleet.Tofu(testkit.TofuVersions[0]).Run("state", "pull").OK().Stdout, &stored)
	s.outputs = stored.Outputs
	for _, r := range stored.Resources {
		if r.Type != vmType {
			continue
		}
		for _, instance := range r.Instances {
			var vm struct {
				VMID  int `json:"vm_id"`
				Cards []struct {
					MAC string `json:"mac_address"`
				} `json:"network_device"`
			}
			w.decode(string(instance.Attributes), &vm)
			o := object{
				address: r.Module + "." + r.Type + "." + r.Name, name: keyOf(r.Module),
				server: keyOf(strings.TrimPrefix(cmp.Or(instance.Provider, r.Provider), "provider[")),
				vmid:   vm.VMID, tainted: instance.Status == "tainted",
			}
			if len(vm.Cards) > 0 {
				o.mac = vm.Cards[0].MAC
			}
			s.objects = append(s.objects, o)
		}
	}
	return s
}

// listed is a line of `fleet-vms list`, which adds what the journal knows to the state.
type listed struct {
	Address string
	VMID    int `json:"vm_id"`
	Notes   []string
}

func (l listed) notes(word string) bool { return strings.Contains(strings.Join(l.Notes, "\n"), word) }

func (w *walk) list() (lines []listed, warnings []string) {
	var answer struct{ Resources []listed }
	outcome := w.fleet.CLI("list", "--json").OK()
	w.decode(outcome.Stdout, &answer)
	return answer.Resources, outcome.Warnings
}

// tofuDestroys returns the keys of the VMs that tofu plans to destroy or replace, and whether it could plan.
func (w *walk) tofuDestroys() (names []string, outcome *testkit.Outcome) {
	outcome = w.fleet.Tofu(testkit.TofuVersions[0]).Run("plan", "-json", "-refresh=false", "-lock=false")
	for line := range strings.Lines(outcome.Stdout) {
		var message struct {
			Type   string
			Change struct {
				Action   string
				Resource struct{ Addr string }
			}
		}
		w.decode(line, &message)
		if message.Type == "planned_change" && slices.Contains([]string{"delete", "replace"}, message.Change.Action) {
			names = append(names, keyOf(message.Change.Resource.Addr))
		}
	}
	return names, outcome
}

func (w *walk) decode(text string, into any) {
	if err := json.Unmarshal([]byte(text), into); err != nil {
		w.t.Fatalf("%v in:\n%s", err, text)
	}
}
