// Package ansible_test drives the collection through real Ansible, with the
// real provider and a simulated Proxmox. No tofu is on the PATH of any run.
package ansible_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

const (
	oldest = "2.16"
	newest = "2.20"
)

// usesRole is the play that an operator puts first.
const usesRole = `
- hosts: all
  gather_facts: false
  roles: [fleet.vms.vms]
`

// site is a fleet and the Ansible repository that runs it.
type site struct {
	*testkit.Fleet
	t     *testing.T
	core  string
	hosts map[string]testkit.Values // the inventory
	vars  testkit.Values            // of its group "all"
}

// onEachCore runs a test on each release of ansible-core. In the sample it gets one, which is the oldest in its turn.
func onEachCore(t *testing.T, test func(*testing.T, *site)) {
	t.Helper()
	cores := []string{newest}
	if testkit.Whole() {
		cores = []string{oldest, newest}
	} else if testkit.InTurn(testkit.Number(t.Name()), 4) {
		cores = []string{oldest}
	}
	for _, core := range cores {
		t.Run(core, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, core))
		})
	}
}

// newSite returns a site with no host. Its hosts will have ssh and become, and
// neither program is on PATH, so a task that tries to reach one fails.
func newSite(t *testing.T, core string) *site {
	t.Helper()
	s := &site{Fleet: testkit.NewFleet(t, testkit.FleetOptions{}), t: t, core: core, hosts: map[string]testkit.Values{}}
	s.vars = testkit.Values{
		"vms_config_dir": s.ConfigDir, "vms_backend": "local", "vms_local_state_dir": filepath.Dir(s.StateFile),
		"ansible_connection": "ssh", "ansible_become": true,
	}
	collections := t.TempDir()
	link(t, testkit.Root(), filepath.Join(collections, "ansible_collections", "fleet", "vms"))
	s.Env["ANSIBLE_COLLECTIONS_PATH"], s.Env["FLEET_VMS_BINARY"] = collections, testkit.Binary(t)
	s.Env["ANSIBLE_REMOTE_TMP"] = filepath.Join(s.Dir, "remote-tmp") // Its default lies in the account's home, whatever HOME says.
	s.Env["LC_ALL"], s.Env["PYTHONUNBUFFERED"], s.Env["ANSIBLE_NOCOLOR"] = "C.UTF-8", "1", "1"
	return s
}

func link(t *testing.T, target, path string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.Symlink(target, path))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// allow puts some of this machine's programs on the site's PATH.
func (s *site) allow(programs ...string) {
	s.t.Helper()
	for _, name := range programs {
		path, err := exec.LookPath(name)
		must(s.t, err)
		link(s.t, path, filepath.Join(s.Dir, "bin", name))
	}
}

// script writes a shell script, and returns its path.
func (s *site) script(name, text string) string {
	s.t.Helper()
	path := s.WriteFile(name, "#!/bin/sh\n"+text+"\n")
	must(s.t, os.Chmod(path, 0o700))
	return path
}

// add makes an entry in the tfvars and the host that agrees with it, for each name.
func (s *site) add(names ...string) {
	for _, name := range names {
		s.AddVM(name)
		s.hosts[name] = s.Host(name)
		delete(s.hosts[name], "inventory_hostname")
	}
}

func (s *site) tool(name string) string {
	s.t.Helper()
	return testkit.Tool(s.t, "ansible-"+s.core+"/bin/"+name)
}

// start runs ansible-playbook in the background, with the inventory beside the default var file.
func (s *site) start(playbook string, args ...string) *testkit.Process {
	s.t.Helper()
	inventory, err := json.Marshal(testkit.Values{"all": testkit.Values{"hosts": s.hosts, "vars": s.vars}})
	must(s.t, err)
	return s.StartProgram(s.tool("ansible-playbook"),
		append([]string{"-i", s.WriteFile("private/hosts.yml", string(inventory)), s.WriteFile("site.yml", playbook)}, args...)...)
}

func (s *site) play(playbook string, args ...string) *playLog {
	s.t.Helper()
	return s.logOf(s.start(playbook, args...))
}

// playLog is what Ansible printed.
type playLog struct {
	t    *testing.T
	code int
	text string
}

// logOf waits for p, and fails the test if the collection drew a deprecation warning.
func (s *site) logOf(p *testkit.Process) *playLog {
	s.t.Helper()
	outcome := p.Wait()
	l := &playLog{s.t, outcome.Code, outcome.Stdout + outcome.Stderr}
	if s.core == newest { // The oldest warns of the Python that it runs on.
		l.lacks("DEPRECATION")
	}
	return l
}

var recapLine = regexp.MustCompile(`(?m)^(\S+) +: ok=\d+ +changed=(\d+) +unreachable=0 +failed=(\d+)`)

// recap fails the test unless exactly these hosts changed and failed. Each list has spaces between its names.
func (l *playLog) recap(changed, failed string) *playLog {
	l.t.Helper()
	lines := recapLine.FindAllStringSubmatch(l.text, -1)
	having := func(column int) (hosts []string) {
		for _, line := range lines {
			if line[column] != "0" {
				hosts = append(hosts, line[1])
			}
		}
		return hosts
	}
	if len(lines) == 0 || (l.code == 0) != (failed == "") ||
		!slices.Equal(having(2), strings.Fields(changed)) || !slices.Equal(having(3), strings.Fields(failed)) {
		l.t.Fatalf("want changed [%s] and failed [%s], got exit code %d:\n%s", changed, failed, l.code, l.text)
	}
	return l
}

func (l *playLog) has(texts ...string) *playLog {
	l.t.Helper()
	for _, text := range texts {
		if !strings.Contains(l.text, text) {
			l.t.Errorf("want %q in:\n%s", text, l.text)
		}
	}
	return l
}

func (l *playLog) lacks(texts ...string) *playLog {
	l.t.Helper()
	for _, text := range texts {
		if strings.Contains(l.text, text) {
			l.t.Errorf("want no %q in:\n%s", text, l.text)
		}
	}
	return l
}
