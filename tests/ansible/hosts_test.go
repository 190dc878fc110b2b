package ansible_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/pvesim"
)

// flow is a play for the hosts a, b and c, in which RUN stands for the role or a module.
type flow struct {
	name, play string
	// runs has a word for each run, which lists the hosts that it served.
	runs string
	// roleOnly and moduleOnly are for what the other cannot be part of.
	roleOnly, moduleOnly bool
}

var flows = []flow{
	{name: "plain", play: `tasks: [RUN]`, runs: "abc"},
	{name: "rescue", play: `tasks: [{block: [{fail: , when: me != 'a'}], rescue: [RUN]}]`, runs: "bc"},
	{name: "rescue of all", play: `tasks: [{block: [{fail: }], rescue: [RUN]}]`, runs: "abc"},
	{
		name: "rest of a block", runs: "ac",
		play: `tasks: [{block: [{fail: , when: me == 'b'}, RUN], rescue: [{debug: }]}]`,
	},
	{
		name: "always", runs: "abc",
		play: `tasks: [{block: [{block: [{fail: , when: me == 'a'}], always: [RUN]}], rescue: [{debug: }]}]`,
	},
	{
		name: "handler, twice", runs: "bc ab", moduleOnly: true, // Ansible lets no role be part of a handler.
		play: `handlers: [{name: h, include_tasks: run.yml}], tasks: [{debug: , changed_when: me != 'a', notify: h},
			{meta: flush_handlers}, {debug: , changed_when: me != 'c', notify: h}]`,
	},
	{
		name: "module as a handler", runs: "bc ab", moduleOnly: true,
		play: `handlers: [{name: h, fleet.vms.vms_info: , register: got}, {import_tasks: say.yml}],
			tasks: [{debug: , changed_when: me != 'a', notify: [h, served]}, {meta: flush_handlers},
			{debug: , changed_when: me != 'c', notify: [h, served]}]`,
	},
	{name: "when of a block", play: `tasks: [{block: [RUN], when: me != 'a'}]`, runs: "bc"},
	{name: "when with a lookup", play: `tasks: [{block: [RUN], when: "lookup('vars', 'm' ~ 'e') != 'b'"}]`, runs: "ac"},
	{name: "when alike for all", play: `tasks: [{block: [RUN], when: groups.all | length == 3}]`, runs: "abc"},
	{name: "when with the word random", play: `tasks: [{block: [RUN], when: "me not in ['random', 'a']"}]`, runs: "bc"},
	{name: "when that holds for all", play: `tasks: [{block: [RUN], when: me != 'z'}]`, runs: "abc"},
	{
		name: "when that no longer holds", runs: "ac",
		play: `tasks: [{include_tasks: done.yml, when: [done is undefined, me != 'b']}]`,
	},
	{name: "include by host", play: `tasks: [{include_tasks: run.yml, loop: ["{{ me == 'b' }}"]}]`, runs: "ac b"},
	{name: "end_host", play: `tasks: [{meta: end_host, when: me == 'a'}, RUN]`, runs: "bc"},
	{name: "serial", play: `serial: 2, tasks: [{block: [RUN], when: me != 'a'}]`, runs: "b c"},
	{name: "delegated", play: `tasks: [{block: [RUN], delegate_to: localhost, when: me != 'b'}]`, runs: "ac"},
	{name: "free", play: `strategy: free, tasks: [{block: [RUN], when: me != 'b'}]`, runs: "a c"},
	{
		name: "pinned", runs: "b",
		play: `strategy: host_pinned, tasks: [{block: [{fail: , when: me == 'b'}], rescue: [RUN]}]`,
	},
	{
		name: "when under roles", runs: "bc", roleOnly: true,
		play: `roles: [{role: fleet.vms.vms, run_once: true, when: me != 'a'}],
			tasks: [{import_tasks: say.yml, when: me != 'a'}]`,
	},
	{
		name: "role met before", runs: "bc", roleOnly: true,
		play: `pre_tasks: [{include_role: {name: fleet.vms.vms, allow_duplicates: false}, when: me == 'a'}],
			tasks: [{include_role: {name: fleet.vms.vms, allow_duplicates: false}},
			{import_tasks: say.yml, when: me != 'a'}]`,
	},
	{
		name: "run_once", runs: "bc", moduleOnly: true,
		play: `tasks: [{block: [{fail: , when: me != 'a'}], rescue: [{import_tasks: once.yml}]}]`,
	},
	{
		name: "run_once of an include", runs: "abc", moduleOnly: true,
		play: `tasks: [{include_tasks: call.yml, run_once: true}, {import_tasks: say.yml}]`,
	},
	{
		name: "hosts by host", runs: "abc", moduleOnly: true,
		play: `tasks: [{fleet.vms.vms_info: , args: "{{ {'hosts': me} }}", register: got}, {import_tasks: say.yml}]`,
	},
	{
		name: "loop", runs: "bc", moduleOnly: true,
		play: `tasks: [{block: [
			{fleet.vms.vms_info: {outputs: "{{ item }}"}, loop: [vms, ""], register: all},
			{import_tasks: say_last.yml}], when: me != 'a'}]`,
	},
	{
		name: "loop by host", runs: "a b c", moduleOnly: true,
		play: `tasks: [{fleet.vms.vms_info: {hosts: "{{ item }}"}, loop: ["{{ me }}"], register: all},
			{import_tasks: say_last.yml}]`,
	},
	{
		name: "until", runs: "bc", moduleOnly: true,
		play: `tasks: [{block: [{fleet.vms.vms_info: , register: got, until: got.attempts == 2, delay: 0},
			{import_tasks: say.yml}], when: me != 'a'}]`,
	},
	// These two come last, since their hosts stay out of later plays.
	{
		name: "unreachable", runs: "bc",
		play: `tasks: [{raw: "true", when: me == 'a', vars: {ansible_ssh_executable: REFUSES}}, RUN]`,
	},
	{name: "failed", play: `tasks: [{fail: , when: me == 'b'}, RUN]`, runs: "c"},
}

var servedLine = regexp.MustCompile(`"msg": "SERVED ([^:]+): (\w) in (\w*)"`)

// TestRunsServeTheHostsThatReachThem has each host say which hosts were in its run. With two forks, the third host's
// worker starts only when the run is over.
func TestRunsServeTheHostsThatReachThem(t *testing.T) {
	t.Parallel()
	for caller, call := range map[string]string{
		"role":   `{import_role: {name: fleet.vms.vms}}`,
		"module": `{fleet.vms.vms_info: , register: got}`,
	} {
		t.Run(caller, func(t *testing.T) {
			t.Parallel()
			onEachCore(t, func(t *testing.T, s *site) {
				s.add("a", "b", "c")
				s.writeFlowFiles(caller, call)
				refuses := s.script("refuses", "exit 255")
				fill := strings.NewReplacer("RUN", "{import_tasks: run.yml}", "REFUSES", refuses, "\n", " ", "\t", "")
				var playbook string
				var want []string
				for _, f := range flows {
					if f.roleOnly && caller != "role" || f.moduleOnly && caller != "module" {
						continue
					}
					playbook += fmt.Sprintf("- {name: %q, hosts: all, gather_facts: false, %s, %s}\n",
						f.name, "module_defaults: {group/fleet.vms.vms: {"+options+"}}", fill.Replace(f.play))
					for run := range strings.FieldsSeq(f.runs) {
						for _, host := range run {
							want = append(want, fmt.Sprintf("%s: %c in %s", f.name, host, run))
						}
					}
				}
				log := s.play(playbook, "--forks", "2")
				var got []string
				for _, line := range servedLine.FindAllStringSubmatch(log.text, -1) {
					got = append(got, fmt.Sprintf("%s: %s in %s", line[1], line[2], line[3]))
				}
				slices.Sort(want)
				slices.Sort(got)
				if diff := cmp.Diff(want, got); diff != "" {
					t.Errorf("%s\n%s", diff, log.text)
				}
			})
		})
	}
}

func (s *site) writeFlowFiles(caller, call string) {
	say := func(result string) string {
		return `[{name: served, debug: {msg: "SERVED {{ ansible_play_name }}: {{ me }} in {{ ` +
			result + `.hosts | sort | join }}"}}]`
	}
	s.vars["me"], s.vars["ansible_become"] = "{{ inventory_hostname }}", false
	s.WriteFile("say.yml", say(map[string]string{"role": "vms_result", "module": "got"}[caller]))
	s.WriteFile("say_last.yml", say("all.results[-1]"))
	s.WriteFile("call.yml", "["+call+"]")
	s.WriteFile("run.yml", "["+call+", {import_tasks: say.yml}]")
	s.WriteFile("done.yml", `[{set_fact: {done: true}}, {import_tasks: run.yml}]`)
	s.WriteFile("once.yml", `[{fleet.vms.vms_info: , register: got, run_once: true}, {import_tasks: say.yml}]`)
}

// removesInRescue fails web02, whose rescue then runs task.
func removesInRescue(task string) string {
	return `
- hosts: all
  gather_facts: false
  tasks:
    - block: [{ansible.builtin.fail: , when: inventory_hostname == 'web02'}]
      rescue: [` + task + `]
`
}

func TestRescueRemovesTheFailedHostAlone(t *testing.T) {
	t.Parallel()
	const everyone = `"web01:destroy,web02:destroy"`
	for name, task := range map[string]string{
		"role":   `{include_role: {name: fleet.vms.vms}, vars: {vms_state: absent, vms_allow: "{{ allow }}"}}`,
		"module": `{fleet.vms.vms: {` + options + `, state: absent, allow: "{{ allow }}"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEachCore(t, func(t *testing.T, s *site) {
				s.add("web01", "web02")
				s.Apply("--all").OK()
				s.Sim.Reset()

				// A refusal for web02 must not fail web01, which would send it into the rescue too.
				s.play(removesInRescue(task), "-e", "allow=web01:destroy").recap("", "web02")
				s.NoWrites()

				s.play(removesInRescue(task), "-e", `{"allow": `+everyone+`}`).recap("web02", "")
				if guests := s.Sim.Guests(); len(guests) != 1 || !s.Guest("web01").Running {
					t.Errorf("want web01 alone, got %v", guests)
				}
			})
		})
	}
}

func TestAllowMayDifferByHost(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ core, task, changed string }{
		"role":   {oldest, `{import_role: {name: fleet.vms.vms}, vars: {vms_state: absent}}`, "web01 web02"},
		"module": {newest, `{fleet.vms.vms: {` + options + `, state: absent, allow: "{{ vms_allow }}"}}`, "web01"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, tc.core)
			s.add("web01", "web02")
			s.Apply("--all").OK()
			s.Sim.Reset()
			play := "- {hosts: all, gather_facts: false, tasks: [" + tc.task + "]}"

			s.hosts["web01"]["vms_allow"], s.hosts["web02"]["vms_allow"] = "web01:destroy,web02:destroy", ""
			s.play(play).recap("", "web01").has("web02:destroy")
			s.NoWrites()

			s.hosts["web01"]["vms_allow"], s.hosts["web02"]["vms_allow"] = "web01:destroy", []string{"web02:destroy"}
			s.play(play).recap(tc.changed, "")
			if guests := s.Sim.Guests(); len(guests) != 0 {
				t.Errorf("want no VM, got %v", guests)
			}
		})
	}
}

func TestWhatDiffersByHostIsRefused(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(_ *testing.T, s *site) {
		s.add("db01", "web01")
		s.hosts["db01"]["dry"], s.hosts["web01"]["dry"] = false, true
		s.vars["word"] = "{{ 'forgotten' if dry else 'present' }}"
		s.WriteFile("word.j2", "{{ word }}")
		s.WriteFile("vms.yml", `[{fleet.vms.vms: , register: got}]`)
		playbook := "- hosts: all\n  gather_facts: false\n" +
			"  module_defaults: {group/fleet.vms.vms: {" + options + "}}\n  tasks:\n"
		refuses := func(task, result, want string) {
			playbook += fmt.Sprintf("    - {block: [%s], ignore_errors: true}\n", task)
			playbook += fmt.Sprintf("    - {assert: {that: \"'%s' in %s | string\"}, run_once: true}\n", want, result)
		}
		for keywords, want := range map[string]string{
			`args: {state: "{{ word }}"}`:                                        "differ in state",
			`args: {max_down: "{{ 2 if dry else omit }}"}`:                       "differ in max_down",
			`args: {env: "{{ lookup('template', 'word.j2') }}"}`:                 "differ in env",
			`module_defaults: {fleet.vms.vms: {restart: "{{ 'defer' * dry }}"}}`: "differ in restart",
			`check_mode: "{{ dry }}"`:                                            "differ in check_mode",
			`environment: {PG_CONN_STR: "{{ word }}", LANG: "{{ word }}"}`:       "differ in PG_CONN_STR, but",
			`when: 2 | random < 2`:                                               "is random",
		} {
			refuses(`{fleet.vms.vms: , register: got, `+keywords+`}`, "got", want)
		}
		refuses(`{fleet.vms.vms: , register: got, run_once: true, loop: ["{{ word }}"]}`, "got", "differ in loop")
		refuses(`{fleet.vms.vms: {hosts: "{{ inventory_hostname }}"}, register: got, run_once: true}`,
			"got", "differ in hosts")
		refuses(`{fleet.vms.vms_state: {operation: move, from: "{{ word }}", to: x}, register: got}`,
			"got", "differ in from")
		refuses(`{include_tasks: vms.yml, run_once: true, when: not dry}`, "got", "hides which hosts")
		refuses(`{import_role: {name: fleet.vms.vms}, check_mode: "{{ dry }}"}`, "vms_result", "differ in check_mode")
		refuses(`{include_role: {name: fleet.vms.vms}, run_once: true}`, "vms_result", "Remove run_once")
		s.play(playbook).recap("", "")
		s.NoWrites()
	})
}

func TestNoHostGetsTheVarFileOfAnotherInventory(t *testing.T) {
	t.Parallel()
	s := newSite(t, newest)
	s.add("web01")
	other := s.WriteFile("other/hosts.ini", "web02")
	s.play(usesRole, "-i", other, "--check").recap("web01", "")

	s.WriteFile("other/opentofu/prod.tfvars", "")
	s.play(usesRole, "-i", other).recap("", "web01").has("Hosts differ in their variable file")
	s.NoWrites()
}

func TestLaterRolesKeepEarlierFacts(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(_ *testing.T, s *site) {
		s.add("db01", "web01")
		s.vars["vms_env"], s.vars["vms_project_dir"] = "test", "envs/prod"
		s.vars["vms_var_file"] = "private/opentofu/prod.tfvars"
		playbook := usesRole
		for _, later := range []string{
			`when: false`,
			`when: inventory_hostname == 'db01'`,
			`when: inventory_hostname == 'web01'`,
			`vms_max_down: two, ignore_errors: true`,
			`vms_state: absent, ignore_errors: true`, // It has no consent.
			`vms_env: "{{ nope }}", ignore_errors: true`,
			`vms_var_file: ""`, // The default one is missing, so the role does nothing.
		} {
			playbook += `
- hosts: all
  gather_facts: false
  roles: [{role: fleet.vms.vms, ` + later + `}]
  tasks:
    - assert: {that: [vms_name == inventory_hostname, vms_vm.vm_id is integer, vms_result.changed is boolean]}
`
		}
		s.play(playbook).recap("db01 web01", "")
	})
}

func TestAWhenThatReadsTheFactsHidesNoVerdict(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(_ *testing.T, s *site) {
		s.add("db01", "web01")
		const play = `
- hosts: all
  gather_facts: false
  roles: [{role: fleet.vms.vms, when: vms_result is undefined}]`
		s.play(play, "-e", "vms_max_down=two").recap("", "db01 web01")
		s.AddServer("far", pvesim.Options{}).SetDown(true)
		s.VMs["web01"]["server"] = "far"
		s.play(play+printsFacts).recap("db01", "web01").has(s.factsOf("db01", "db01"))
	})
}

func TestARunThatWasCutShortIsNotBegunAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, newest)
	s.add("db01", "web01")
	s.vars["mine"] = "{{ inventory_hostname != '' }}"
	starts := s.WriteFile("starts", "")
	s.Env["FLEET_VMS_BINARY"] = s.script("binary", "echo started >>"+starts+"; while read -r line; do :; done")
	s.play(`- {hosts: all, gather_facts: false, tasks: [{fleet.vms.vms: , when: mine, timeout: 3}]}`, "--forks", "1").
		recap("", "db01 web01").has("cut short")
	if text, _ := os.ReadFile(starts); string(text) != "started\n" {
		t.Errorf("want one start, got %q", text)
	}
}
