package walk_test

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"fleet.vms/tests/kit/testkit"
)

// state is the stored state, as tofu reads it.
type state struct {
	sum     string // of its bytes, which spares a reading while it stays the same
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
	cores   int
	tags    []string
}

// is needs the MAC, since the VMID may have passed to another guest.
func (o object) is(g guest) bool { return o.vmid == g.VMID && strings.EqualFold(o.mac, g.MAC("net0")) }

func (s state) holds(g guest) bool {
	return slices.ContainsFunc(s.objects, func(o object) bool { return o.is(g) })
}

// objectOf returns the object of an entry, or one that is zero.
func (s state) objectOf(name string) object {
	for _, o := range s.objects {
		if o.name == name {
			return o
		}
	}
	return object{}
}

// outputVMID returns what the output "vms" gives as an entry's VMID, or 0.
func (s state) outputVMID(name string) int {
	found := s.outputs["vms"]
	for _, key := range []string{"value", name, "vm_id"} {
		within, _ := found.(map[string]any)
		found = within[key]
	}
	vmid, _ := found.(float64)
	return int(vmid)
}

// keyOf returns the key in an address such as module.vm["a1"].
func keyOf(address string) string {
	_, rest, _ := strings.Cut(address, `["`)
	key, _, _ := strings.Cut(rest, `"]`)
	return key
}

// stateSum returns "" while no state is stored.
func (w *walk) stateSum() string {
	if w.database != nil {
		const exists = "SELECT tablename FROM pg_tables WHERE tablename = 'states'"
		if len(testkit.PostgresQuery(w.t, w.database.URL(), exists)) == 0 {
			return ""
		}
		const query = "SELECT md5(data) FROM terraform_remote_state.states"
		return strings.Join(testkit.PostgresQuery(w.t, w.database.URL(), query), "")
	}
	data, _ := os.ReadFile(w.fleet.StateFile)
	if len(data) == 0 {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

func (w *walk) readState() state {
	s := state{sum: w.stateSum()}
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
				CPU  []struct{ Cores int }
				Tags []string
			}
			w.decode(string(instance.Attributes), &vm)
			o := object{
				address: r.Module + "." + r.Type + "." + r.Name, name: keyOf(r.Module),
				server: keyOf(strings.TrimPrefix(cmp.Or(instance.Provider, r.Provider), "provider[")),
				vmid:   vm.VMID, tainted: instance.Status == "tainted", tags: vm.Tags,
			}
			if len(vm.CPU) > 0 {
				o.cores = vm.CPU[0].Cores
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
