package ansible_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

// manualsRoll returns the play of docs/rolling.md, with the site's own drain, and a health task that gives up soon.
// A host is sick while the site's folder has a file of its name.
func (s *site) manualsRoll() string {
	page, err := os.ReadFile(filepath.Join(testkit.Root(), "docs/rolling.md"))
	must(s.t, err)
	s.allow("sh", "mkdir", "chmod", "rm", "sleep")
	s.vars["ansible_connection"], s.vars["ansible_become"] = "local", false
	s.vars["ansible_python_interpreter"] = "{{ ansible_playbook_python }}"
	return strings.NewReplacer(
		"hosts: etcd", "hosts: all\n  order: sorted",
		"/usr/local/sbin/drain", s.script("drain", "exit 0"),
		"etcdctl endpoint health", s.script("health", `test ! -e "`+s.Dir+`/$1"`)+" {{ inventory_hostname }}",
		"retries: 30", "retries: 1\n      delay: 0",
	).Replace(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(string(page))[1])
}

func TestTheManualsRollStopsAtASickHostAndRebuildsNoneTwice(t *testing.T) {
	t.Parallel()
	onlyInTheWholeSuite(t)
	s := rolling(t, newest, "a", "b", "c")
	play := s.manualsRoll()
	s.vars["vms_state"], s.vars["vms_allow"] = "rebuilt", "{{ inventory_hostname }}:rebuild"
	s.vars["vms_keep_disks"] = "scsi1"
	last := map[string]map[string]int{"a": s.Disks("a"), "b": s.Disks("b"), "c": s.Disks("c")}
	rebuilt := func(want string) {
		t.Helper()
		for name, before := range last {
			now := s.Disks(name)
			if (now["scsi0"] != before["scsi0"]) != strings.Contains(want, name) || now["scsi1"] != before["scsi1"] {
				t.Errorf("%s had %v and has %v, and %q were to be rebuilt", name, before, now, want)
			}
			last[name] = now
		}
	}

	sick := s.WriteFile("b", "")
	approval := "--extra-vars=vms_approve=" + s.play(play, "--check").digest()
	s.play(play, approval).recap("a b", "b")
	rebuilt("a b")
	s.play(play, approval).recap("a", "a").has("The digest was used before")
	s.play(play).recap("a b", "b") // Only their drains have changed them.
	rebuilt("")

	must(t, os.Remove(sick))
	s.play(play, "-e", "vms_approve="+s.play(play, "--check").digest()).recap("a b c", "")
	rebuilt("c")
	s.wantCores("a=4 b=4 c=4")
	s.NoStrayVolumes()
	s.TofuPlansNoChange()
}

func TestASharedTriggerReplacesTheGuestOfEachBatch(t *testing.T) {
	t.Parallel()
	onlyInTheWholeSuite(t)
	s := newSite(t, newest)
	must(t, os.RemoveAll(s.ConfigDir))
	s.WriteFile(filepath.Join(s.ConfigDir, "envs/prod/main.tf"), requiresProxmox+`
provider "proxmox" { insecure = true }
variable "release" {}
resource "terraform_data" "release" { input = var.release }
resource "proxmox_virtual_environment_vm" "guest" {
  for_each  = toset(["a", "b", "c"])
  name      = each.key
  node_name = "pve1"
  disk {
    interface    = "scsi0"
    datastore_id = "local-zfs"
  }
  lifecycle { replace_triggered_by = [terraform_data.release] }
}
`)
	s.Env["PROXMOX_VE_ENDPOINT"], s.Env["PROXMOX_VE_API_TOKEN"] = s.Sim.Endpoint(), s.Sim.Token()
	s.WriteVarFile(`release = "old"`)
	s.Apply("--all").OK()
	before := map[string]int{}
	for _, name := range []string{"a", "b", "c"} {
		s.hosts[name], before[name] = testkit.Values{}, s.Disks(name)["scsi0"]
	}

	s.WriteVarFile(`release = "new"`)
	s.vars["vms_allow"] = "{{ inventory_hostname }}:replace"
	s.play(inBatches, "--limit", "a,b").recap("", "a").has("use up another host's trigger")
	s.play(inBatches, "-e", "vms_approve="+s.play(inBatches, "--check").digest()).recap("a b c", "")
	for name, old := range before {
		if s.Disks(name)["scsi0"] == old {
			t.Errorf("%s was not replaced", name)
		}
	}
	s.Plan("--all").Unchanged()
}
