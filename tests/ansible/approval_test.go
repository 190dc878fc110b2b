package ansible_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const inBatches = usesRole + "  order: sorted\n  serial: 1\n"

var digestLine = regexp.MustCompile(`(?m)^Digest: (\S+)`)

// digest returns the one digest that a play printed, however often.
func (l *playLog) digest() string {
	l.t.Helper()
	var found []string
	for _, line := range digestLine.FindAllStringSubmatch(l.text, -1) {
		found = append(found, line[1])
	}
	if len(slices.Compact(found)) != 1 {
		l.t.Fatalf("want one digest, got %v in:\n%s", found, l.text)
	}
	return found[0]
}

// samePlan compares the hashes of the digests' parts. The rest depends on the time.
func samePlan(t *testing.T, one, other string) {
	t.Helper()
	if strings.Split(one, "-")[1] != strings.Split(other, "-")[1] {
		t.Errorf("%s and %s are of different plans", one, other)
	}
}

// rolling returns a site whose guests exist, and are each to get 4 cores.
func rolling(t *testing.T, core string, names ...string) *site {
	t.Helper()
	s := newSite(t, core)
	s.add(names...)
	s.Apply("--all").OK()
	for _, name := range names {
		s.VMs[name]["cores"] = 4
	}
	s.Sim.Reset()
	return s
}

func (s *site) approves(planArgs ...string) string {
	s.t.Helper()
	return "--extra-vars=vms_approve=" + s.Plan(planArgs...).OK().Digest
}

// inFirstBatch calls do when the first guest goes down or comes up.
func (s *site) inFirstBatch(do func()) {
	once := sync.OnceFunc(do)
	s.Sim.SetHooks(pvesim.Hooks{Power: func(pvesim.Event) { once() }})
}

func (s *site) wantCores(want string) {
	s.t.Helper()
	var got []string
	for _, g := range s.Sim.Guests() {
		got = append(got, g.Name()+"="+g.Config["cores"])
	}
	slices.Sort(got)
	if strings.Join(got, " ") != want {
		s.t.Errorf("got cores %v, want %s", got, want)
	}
}

func onlyInTheWholeSuite(t *testing.T) {
	t.Helper()
	if !testkit.Whole() {
		t.Skip("set FLEET_TEST_WHOLE=1")
	}
}

// shared has each VM's description come from a resource that all of them share, and whose id no plan knows.
func (s *site) shared() {
	s.WriteFile(filepath.Join(s.ConfigDir, "envs/prod/shared_override.tf"),
		`module "vm" { shared = terraform_data.shared.id }`)
	s.WriteFile(filepath.Join(s.ConfigDir, "envs/prod/shared.tf"), `resource "terraform_data" "shared" {}`)
	s.WriteFile(filepath.Join(s.ConfigDir, "modules/vm/shared.tf"), `variable "shared" {}`)
	s.WriteFile(filepath.Join(s.ConfigDir, "modules/vm/shared_override.tf"),
		`resource "proxmox_virtual_environment_vm" "this" { description = var.shared }`)
}

func TestOneDigestApprovesAllBatches(t *testing.T) {
	t.Parallel()
	s := rolling(t, oldest, "a", "b")
	s.shared()
	s.add("c")
	s.VMs["b"]["vm_id"] = 500
	s.vars["vms_allow"], s.vars["vms_require_approval"] = "b:replace", true
	const play = usesRole + "  order: sorted\n  serial: [1, 2]\n"

	digest := s.play(play, "--check").recap("a b c", "").has("The plan of the whole play").
		lacks("WARNING]: Con").digest()
	samePlan(t, digest, s.Plan("a", "b", "c", "--allow", "b:replace").OK().Digest)
	s.NoWrites()

	s.play(play, "-e", "vms_approve="+digest).recap("a b c", "").lacks("Consent was not used", "no longer needed")
	s.wantCores("a=4 b=4 c=2")
	s.Plan("--all").Unchanged()
	s.Apply("a", "b", "c", "--approve", digest).Refused("The digest was used before")
}

func TestALaterBatchRefusesWhatWasNotApproved(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		between func(*site)
		tasks   string
		want    string
	}{
		"an edit": {between: func(s *site) {
			s.VMs["b"]["cores"] = 6
			s.Save()
		}, want: "the changes of b."},
		"drift": {between: func(s *site) {
			s.Sim.Set(s.Guest("b").VMID, map[string]string{"onboot": "0"})
		}, want: "the changes of b."},
		"the configuration": {between: func(s *site) {
			s.WriteFile(filepath.Join(s.ConfigDir, "envs/prod/more.tf"), "locals { more = 1 }")
		}, want: "the configuration."},
		"a consent": {tasks: `{set_fact: {vms_allow: "b:detach"}, delegate_to: b, delegate_facts: true}`,
			want: "the consents or the mode."},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name != "an edit" {
				onlyInTheWholeSuite(t)
			}
			s := rolling(t, newest, "a", "b")
			approval := s.approves("a", "b")
			if tc.between != nil {
				s.inFirstBatch(func() { tc.between(s) })
			}
			s.play(inBatches+"  tasks: ["+tc.tasks+"]", approval).recap("a", "b").has("What differs: " + tc.want)
			s.wantCores("a=4 b=2")
		})
	}
}

func TestTheFirstBatchVerifiesTheWholePlay(t *testing.T) {
	t.Parallel()
	onlyInTheWholeSuite(t)
	s := rolling(t, newest, "a", "b")
	s.play(inBatches, s.approves("a")).recap("", "a").has("What differs: the targets; the changes.")

	approval := s.approves("a", "b")
	s.VMs["b"]["cores"] = 6
	s.play(inBatches, approval).recap("", "a").has("What differs: the changes.")
	s.VMs["b"]["cores"] = 4

	s.hosts["b"]["vms_restart"] = "defer"
	s.play(inBatches, approval).recap("", "a").has("a and b differ in vms_restart")
	s.play(inBatches, "--check").recap("a b", "").has("The play has no digest").lacks("Digest: ")
	delete(s.hosts["b"], "vms_restart")

	s.play(inBatches, "-e", "vms_require_approval=true").recap("", "a").has("The plan needs approval")
	s.play(inBatches, "--check", approval).recap("a b", "")
	s.NoWrites()

	// A later play of the same playbook is another play.
	s.play(inBatches+inBatches, approval).recap("a b", "a").has("The digest was used before")
	s.wantCores("a=4 b=4")
}

func TestADigestOutlastsItsAgeOnceThePlayHasBegun(t *testing.T) {
	t.Parallel()
	onlyInTheWholeSuite(t)
	s := rolling(t, newest, "a", "b")
	const age = 20 * time.Second
	approval := s.approves("a", "b")
	expiry := time.Now().Add(age)
	s.inFirstBatch(func() { time.Sleep(time.Until(expiry)) })
	s.play(inBatches, approval, "-e", fmt.Sprint("vms_plan_max_age=", age)).recap("a b", "")
}

func TestAKilledPlayNeedsANewDigest(t *testing.T) {
	t.Parallel()
	onlyInTheWholeSuite(t)
	s := rolling(t, newest, "a", "b")
	approval := s.approves("a", "b")
	reached, killed := make(chan struct{}), make(chan struct{})
	s.inFirstBatch(func() {
		close(reached)
		<-killed
	})
	play := s.start(inBatches, approval)
	play.Reaches(reached)
	play.Kill()
	close(killed)
	s.Sim.WaitIdle()
	s.play(inBatches, approval).recap("", "a").has("The digest was used before")
	s.play(inBatches, s.approves("a", "b"))
	s.wantCores("a=4 b=4")
	s.Plan("--all").Unchanged()
}

func TestPlaysOfEveryShapeTakeOneDigest(t *testing.T) {
	t.Parallel()
	onlyInTheWholeSuite(t)
	const role, module = `{include_role: {name: fleet.vms.vms}}`, `{fleet.vms.vms: {
		config_dir: "{{ vms_config_dir }}", backend: local, local_state_dir: "{{ vms_local_state_dir }}",
		approve: "{{ vms_approve | default('') }}", allow: "{{ vms_allow }}"}}`
	for name, tc := range map[string]struct{ keywords, tasks, changed, failed, cores string }{
		"the role twice": {"serial: 2", role + "," + role, "a b c", "", "a=4 b=4 c=4"},
		"the module":     {"serial: 2", strings.ReplaceAll(module, "\t", " "), "a c", "", "a=4 b=4 c=4"},
		"no lockstep":    {"strategy: free", role, "a b c", "", "a=4 b=4 c=4"},
		"a host is skipped": {
			"serial: 1", `{include_role: {name: fleet.vms.vms}, when: inventory_hostname != 'b'}`,
			"a c", "", "a=4 b=2 c=4",
		},
		"a drain fails": {
			"serial: 2", `{fail: , when: inventory_hostname == 'a' and not ansible_check_mode},` + role,
			"b c", "a", "a=2 b=4 c=4",
		},
		"a host ends early": {
			"serial: 2", role + ", {meta: end_host}", "a b c", "", "a=4 b=4 c=4",
		},
	} {
		for _, core := range []string{oldest, newest} {
			t.Run(name+" on "+core, func(t *testing.T) {
				t.Parallel()
				s := rolling(t, core, "a", "b", "c")
				s.vars["vms_allow"] = "{{ inventory_hostname }}:detach"
				play := func(keywords string) string {
					return fmt.Sprintf("- {hosts: all, order: sorted, gather_facts: false, tasks: [%s], %s}",
						tc.tasks, keywords)
				}
				digest := s.play(play(tc.keywords), "--check").digest()
				samePlan(t, digest, digestLine.FindStringSubmatch(s.play(play("serial: 0"), "--check").text)[1])
				s.play(play(tc.keywords), "-e", "vms_approve="+digest).recap(tc.changed, tc.failed)
				s.wantCores(tc.cores)
			})
		}
	}
}

func TestConsentForAnotherBatchDrawsNoWarning(t *testing.T) {
	t.Parallel()
	onlyInTheWholeSuite(t)
	s := rolling(t, newest, "a", "b")
	s.VMs["b"]["vm_id"] = 500
	s.play(inBatches, "-e", "vms_allow=b:replace,typo:replace").recap("a b", "").
		has("Nothing in this plan needs typo:replace.").lacks("needs b:replace", "Digest: ")
}

func TestBatchesShareAnImageAndArePlacedInTurn(t *testing.T) {
	t.Parallel()
	onlyInTheWholeSuite(t)
	s := newSite(t, newest)
	must(t, os.RemoveAll(s.ConfigDir))
	must(t, os.CopyFS(s.ConfigDir, testkit.GeneralConfig(t)))
	s.Env["PROXMOX_VE_API_TOKEN"], s.Env["PROXMOX_VE_INSECURE"] = s.Sim.Token(), "true"
	tfvars := fmt.Sprintf(`endpoint = %q
defaults = {image = "https://images.example.com/noble.img", gateway = "192.0.2.1", ssh_keys = [%q]}
guests = {
  a = {ipv4 = "192.0.2.11/24"}
  b = {ipv4 = "192.0.2.12/24"}
  c = {ipv4 = "192.0.2.13/24", node = "pve1"}
  d = {ipv4 = "192.0.2.14/24", node = "pve1"}
}`, s.Sim.Endpoint(), "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl")
	s.WriteVarFile(tfvars)
	for i, name := range []string{"a", "b", "c", "d"} {
		s.hosts[name] = testkit.Values{"ansible_host": fmt.Sprint("192.0.2.", 11+i), "network_gateway": "192.0.2.1"}
	}
	// The first batch has no guest to place, and so its download is one that the digest left to the placement.
	s.play(usesRole+"  order: reverse_sorted\n  serial: 1\n", s.approves("a", "b", "c", "d")).
		recap("a b c d", "")
	s.Plan("--all").Unchanged()

	// The first batch downloads the new image for both.
	s.WriteVarFile(strings.Replace(tfvars, "noble", "plucky", 1))
	s.vars["vms_state"], s.vars["vms_allow"] = "rebuilt", "{{ inventory_hostname }}:rebuild"
	approval := s.approves("c", "d", "--state", "rebuilt", "--allow", "c:rebuild,d:rebuild")
	s.play(inBatches, approval, "--limit", "c,d").recap("c d", "").has("plucky")
	s.Plan("--all").Unchanged()
}

func TestAHostThatWasNotForeseenWidensTheDigest(t *testing.T) {
	t.Parallel()
	onlyInTheWholeSuite(t)
	s := rolling(t, newest, "a", "b")
	const play = `
- hosts: all
  gather_facts: false
  order: sorted
  serial: 1
  pre_tasks: [{set_fact: {drained: true}}]
  roles: [{role: fleet.vms.vms, when: drained is defined}]
`
	digests := digestLine.FindAllStringSubmatch(s.play(play, "--check").has("digest has changed").text, -1)
	s.play(play, "-e", "vms_approve="+digests[len(digests)-1][1]).recap("a b", "")
}

func TestAMoveThatTheFirstBatchMakesIsNoDifference(t *testing.T) {
	t.Parallel()
	onlyInTheWholeSuite(t)
	s := rolling(t, newest, "a", "b")
	files, err := filepath.Glob(filepath.Join(s.ConfigDir, "modules/vm/*.tf"))
	must(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		rename := strings.NewReplacer(`_vm" "this"`, `_vm" "that"`, "_vm.this", "_vm.that")
		s.WriteFile(file, rename.Replace(string(text)))
	}
	s.WriteFile(filepath.Join(s.ConfigDir, "modules/vm/moved.tf"),
		"moved {\nfrom = proxmox_virtual_environment_vm.this\nto = proxmox_virtual_environment_vm.that\n}")
	s.play(inBatches, s.approves("a", "b")).recap("a b", "")
	s.Plan("--all").Unchanged()
}
