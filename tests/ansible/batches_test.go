package ansible_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// TestRunsKnowTheirPlaceInThePlay puts a script in the binary's place, to read what the plugin tells it.
func TestRunsKnowTheirPlaceInThePlay(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		s.add("a", "b", "c", "d")
		requests := s.WriteFile("requests", "")
		s.Env["FLEET_VMS_BINARY"] = s.script("binary", `read -r line; printf '%s\n' "$line" >>`+requests+`; echo {}`)
		play := func(keywords, tasks string) string {
			return fmt.Sprintf("- {hosts: all, gather_facts: false, tasks: [%s], %s}\n", tasks, keywords)
		}
		const run, runWithoutB = `{fleet.vms.vms: }`, `{fleet.vms.vms: , when: inventory_hostname != 'b'}`
		first := play("name: whole", run)
		s.play(first+
			play("name: part", `{add_host: {name: localhost}}, `+runWithoutB)+
			play("serial: [1, 2], order: reverse_sorted", run)+
			play("serial: 2", runWithoutB)+
			play("strategy: free", run)+
			play("name: loses one", `{fail: , when: inventory_hostname == 'c'}`)+
			play("serial: 2", run), "--limit", "a,b,c", "--forks", "1")
		s.play(first, "--limit", "a")

		data, err := os.ReadFile(requests)
		must(t, err)
		plays := map[string]int{}
		var got []string
		for line := range strings.Lines(string(data)) {
			var request struct {
				Play        string
				Serial      bool
				MoreBatches bool `json:"more_batches"`
				Options     struct{ Hosts []map[string]any }
			}
			must(t, json.Unmarshal([]byte(line), &request))
			if plays[request.Play] == 0 {
				plays[request.Play] = len(plays) + 1
			}
			hosts := ""
			for _, host := range request.Options.Hosts {
				hosts += fmt.Sprint(host["inventory_hostname"])
			}
			got = append(got,
				fmt.Sprintf("%d %s serial=%t more=%t", plays[request.Play], hosts, request.Serial, request.MoreBatches))
		}
		want := []string{
			"1 abc serial=false more=false",
			"2 ac serial=false more=false",
			"3 c serial=true more=true", "3 ba serial=true more=false",
			"4 a serial=true more=true", "4 c serial=true more=false",
			"5 a serial=true more=true", "5 b serial=true more=true", "5 c serial=true more=false",
			"6 ab serial=false more=false", // The only host of the next batch has failed.
			"7 a serial=false more=false",
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestTheLastVMGoesLastAcrossBatches(t *testing.T) {
	t.Parallel()
	s := newSite(t, newest)
	s.add("control", "web")
	s.vars["vms_last"] = []string{"control"}
	s.Apply("--all").OK()
	const play = "- {hosts: all, order: sorted, serial: 1, gather_facts: false, roles: [fleet.vms.vms]}"
	playWith := func(cores int) (*playLog, string) {
		s.VMs["control"]["cores"], s.VMs["web"]["cores"] = cores, cores
		s.Sim.Reset()
		log := s.play(play)
		s.Sim.WaitIdle()
		var power []string
		for _, e := range s.Sim.Events(pvesim.Power) {
			power = append(power, e.Name+" "+e.Action)
		}
		return log, strings.Join(power, ", ")
	}

	log, power := playWith(4)
	log.recap("control web", "")
	if power != "web shutdown, web start, control reboot, control start" {
		t.Errorf("got %s", power)
	}

	// After a failure in the last batch it stays up, and its restart is not lost.
	s.Sim.SetHooks(pvesim.Hooks{Power: func(pvesim.Event) {
		s.Sim.Inject(pvesim.Fault{Path: "/status/start", Times: pvesim.Always, Status: 403})
	}})
	log, power = playWith(6)
	log.recap("control", "web").has("Its restart stays owed")
	if power != "web shutdown" {
		t.Errorf("got %s", power)
	}
	s.Sim.SetHooks(pvesim.Hooks{})
	s.Sim.ClearFaults()
	if _, power = playWith(6); power != "web start, control reboot, control start" {
		t.Errorf("got %s", power)
	}
}

func TestTheLastVMStaysUpAfterAFailureInAMiddleBatch(t *testing.T) {
	t.Parallel()
	s := newSite(t, newest)
	s.add("a", "b", "c", "d")
	s.vars["vms_last"] = []string{"a"}
	s.Apply("--all").OK()
	s.VMs["a"]["cores"], s.VMs["b"]["cores"] = 4, 4
	s.Sim.Reset()
	s.Sim.Inject(pvesim.Fault{Method: "PUT", VMID: s.Guest("b").VMID, Times: pvesim.Always, Status: 403})
	s.play("- {hosts: all, order: sorted, serial: [1, 2], gather_facts: false, roles: [fleet.vms.vms]}").recap("a", "b")
	if power := s.Sim.Events(pvesim.Power); len(power) > 0 {
		t.Errorf("got %v", power)
	}
}

// The reverted guest runs again, and its batch has a host that did not fail, so Ansible goes on with the next.
func TestARevertStopsLaterBatches(t *testing.T) {
	if !testkit.Whole() {
		t.Skip("a part of the whole suite alone")
	}
	t.Parallel()
	s := newSite(t, newest)
	s.add("a", "b", "c")
	s.Apply("--all").OK()
	s.Sim.SetNode("pve1", pvesim.NodeLayout{MemoryMB: 32768, Bridges: []pvesim.Bridge{{Name: "vmbr0"}}})
	s.VMs["a"]["memory_mb"], s.VMs["c"]["cores"] = 65536, 4
	s.Sim.Reset()
	s.play("- {hosts: all, order: sorted, serial: 2, gather_facts: false, roles: [fleet.vms.vms]}").
		recap("", "a c").has("runs on its old settings again", "so c was not taken down")
	if power := s.Sim.PowerActions("c"); len(power) > 0 {
		t.Errorf("c felt %q", power)
	}
	s.play("- {hosts: c, gather_facts: false, roles: [fleet.vms.vms]}").recap("c", "")
}
