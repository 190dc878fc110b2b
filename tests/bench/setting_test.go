package bench

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"fleet.vms/collection"
	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// latency is how far away Proxmox is.
const latency = 5 * time.Millisecond

// encryption has OpenTofu's default cost, unlike that of the tests.
const encryption = `key_provider "pbkdf2" "main" { passphrase = "a passphrase for benchmarks alone" }
method "aes_gcm" "main" { keys = key_provider.pbkdf2.main }
state { method = method.aes_gcm.main }
plan { method = method.aes_gcm.main }
`

const (
	emptyPlay = "- hosts: all\n  gather_facts: false\n"
	rolePlay  = emptyPlay + "  roles: [fleet.vms.vms]\n  vars:\n    vms_repo_url: %q\n"
	// modulePlay is the least that a play can do with tofu: it neither clones nor runs init.
	modulePlay = emptyPlay + `  tasks:
    - community.general.terraform:
        binary_path: %q
        project_path: %q
        targets: ['module.vm["{{ inventory_hostname }}"]']
      delegate_to: localhost
      vars:
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
`
)

// setting is a fleet with encrypted state in Postgres, its configuration in
// git, and Proxmox 5 ms away.
type setting struct {
	*testkit.Fleet
	b        *testing.B
	names    []string
	tofuRoot string
}

func newSetting(b *testing.B, size int) *setting {
	b.Helper()
	s := newFleet(b, size, collection.Starter)
	s.Tofu(testkit.TofuVersions[0]).Run("init").OK()
	s.commit()
	return s
}

func (s *setting) commit() {
	measure(s.b, s.Fleet, "", "sh", "-ec", "cd config; git init -q -b main; git add .; git -c user.name=bench -c user.email=bench@example.com commit -qm start")
}

func newFleet(b *testing.B, size int, config fs.FS) *setting {
	b.Helper()
	f := testkit.NewFleet(b, testkit.FleetOptions{Config: config, Database: testkit.Postgres(b), Sim: pvesim.Options{Latency: latency}})
	s := &setting{Fleet: f, b: b, tofuRoot: filepath.Join(f.Dir, "tofu-"+testkit.TofuVersions[0], "envs", "prod")}
	hosts := testkit.Values{}
	for n := range size {
		name := fmt.Sprintf("vm%04d", n)
		f.AddVM(name, testkit.Values{"node_name": f.Sim.Nodes()[n%len(f.Sim.Nodes())], "extra_disks": testkit.Values{"data": testkit.Values{"interface": "scsi2", "size_gb": 1}}})
		host := f.Host(name)
		delete(host, "inventory_hostname")
		s.names, hosts[name] = append(s.names, name), host
	}
	inventory, err := json.Marshal(testkit.Values{"all": testkit.Values{"hosts": hosts}})
	if err != nil {
		b.Fatal(err)
	}
	f.WriteFile("private/hosts.json", string(inventory))
	f.WriteFile("empty.yml", emptyPlay)
	f.WriteFile("role.yml", fmt.Sprintf(rolePlay, "file://"+f.ConfigDir))
	f.WriteFile("module.yml", fmt.Sprintf(modulePlay, testkit.Tofu(b, testkit.TofuVersions[0]), s.tofuRoot))
	link := filepath.Join(f.Dir, "collections", "ansible_collections", "fleet", "vms")
	if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
		b.Fatal(err)
	}
	if err := os.Symlink(testkit.Root(), link); err != nil {
		b.Fatal(err)
	}
	f.Env["TF_ENCRYPTION"], f.Env["PATH"], f.Env["LC_ALL"] = encryption, os.Getenv("PATH"), "C.UTF-8"
	f.Env["ANSIBLE_COLLECTIONS_PATH"], f.Env["FLEET_VMS_BINARY"] = filepath.Join(f.Dir, "collections"), testkit.Binary(b)
	return s
}

func (s *setting) play(file string, more ...string) sample {
	playbook := testkit.Tool(s.b, "ansible-"+*core+"/bin/ansible-playbook")
	return measure(s.b, s.Fleet, `PLAY RECAP[ *]*\n(.*changed=0 .*failed=0 .*\n)*\s*$`, append([]string{playbook, "-i", "private/hosts.json", file}, more...)...)
}

func (s *setting) ours(want string, args ...string) sample {
	return measure(s.b, s.Fleet, want, append([]string{testkit.Binary(s.b)}, args...)...)
}

func (s *setting) tofu(want string, args ...string) sample {
	return measure(s.b, s.Fleet, want, append([]string{testkit.Tofu(s.b, testkit.TofuVersions[0]), "-chdir=" + s.tofuRoot}, append(args, "-no-color", "-input=false")...)...)
}
