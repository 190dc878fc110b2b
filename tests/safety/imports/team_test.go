package imports

import (
	"os"
	"strings"
	"testing"
)

func TestAnImportIsHeldToTheRulesAndLogged(t *testing.T) {
	r := newRig(t, `provider "proxmox" {}`)
	big := small(101, "Big")
	big.Config["memory"] = "32768"
	r.Sim.AddGuest(small(100, "fine"))
	r.Sim.AddGuest(big)
	r.Sim.AddGuest(small(102, "theirs"))
	r.WriteFile("fleet-vms.yml", `plugin: fleet.vms.fleet
rules:
  - {condition: '!guest || after.memory[0].dedicated <= 16384', message: Too big.}
`)
	r.has(r.run(1, "import", "--all", "--rules={condition: 'imapct == 1', message: No.}").Msg, "Invalid rule")
	r.has(r.run(0, "discover").guest(101).Reason, "Too big.")

	notTheirs := `--rules={condition: 'action != "import" || name != "theirs"', message: Not ours.}`
	o := r.run(3, "import", "--all", "--who=ada", notTheirs)
	r.has(o.guest(101).Reason, "Too big.")
	r.has(o.guest(102).Reason, "Not ours.")
	r.hostsAre("fine=100")
	if _, err := os.Stat(r.path("imported-big.tf")); err == nil {
		t.Error("a guest that was refused has a file")
	}

	log := r.CLI("log").OK().Stdout
	r.has(log, "import by ada: succeeded", "fine: import, applied", "VMID 100 on pve1, into imported-fine.tf", "1 run.")
	if strings.Contains(log, "theirs") {
		t.Errorf("the log has a guest that was refused:\n%s", log)
	}
}
