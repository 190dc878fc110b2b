package pvesim_test

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const lifecycleRoot = `
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}
provider "proxmox" { insecure = true }
variable "changed" { type = bool }
`

// lifecycle is a configuration in testdata, which is made, changed, imported and removed.
type lifecycle struct {
	rare          bool // left out of a sample
	options       pvesim.Options
	before        func(*pvesim.Server)
	made, changed string            // scripts for play
	read          string            // the output of that name, once changed
	imports       map[string]string // IDs by address
}

var lifecycles = map[string]lifecycle{
	"companions": {
		made: `
			GET /cluster/ha/resources/vm:100 => "failback":0,"max_relocate":2,"max_restart":3
			GET /cluster/ha/rules/home => "nodes":"pve1",
			GET /pools/lab => "id":"qemu/100"
			GET VM/firewall/rules/0 => "action":"web"
			GET VM/firewall/rules/4 => "comment":"Port 9100 # für alle"`,
		changed: `
			GET /cluster/ha/resources/vm:100 => !comment
			GET /nodes/pve2/lxc/101/status/current => "ha":{"managed":0}
			GET /cluster/ha/rules/home => "nodes":"pve1:2,pve3:2"
			GET /pools poolid=lab/inner => "id":"qemu/100"
			GET VM/firewall/rules/1 => "dport":"9100"
			GET VM/firewall/rules/3 => "dport":"8000:8080,ssh"
			GET VM/firewall/rules/4 => 500 no rule at position 4
			GET VM/firewall/options => "ipfilter":1
			GET /cluster/firewall/groups/web/0 => "dport":"443"
			GET /nodes/pve1/firewall/options => "log_level_in":"info"
			GET /nodes/pve2/lxc/101/firewall/rules => "action":"REJECT"`,
		read: "lxc/101 storage/pve1/ceph lab lab/inner ct:101 0",
		imports: map[string]string{
			"proxmox_virtual_environment_pool.nested":                         "lab/inner",
			"proxmox_pool_membership.cache":                                   "lab/vm/101",
			"proxmox_virtual_environment_pool_membership.store":               "lab/storage/ceph",
			"proxmox_haresource.web":                                          "vm:100",
			"proxmox_harule.home":                                             "home",
			"proxmox_virtual_environment_cluster_firewall.this":               "this",
			"proxmox_node_firewall.pve1":                                      "pve1",
			"proxmox_virtual_environment_firewall_ipset.admins":               "cluster/admins",
			"proxmox_virtual_environment_cluster_firewall_security_group.web": "web",
			"proxmox_virtual_environment_firewall_rules.node":                 "node/pve1",
			"proxmox_virtual_environment_firewall_rules.web":                  "vm/pve1/100",
			"proxmox_virtual_environment_firewall_options.cache":              "container/pve2/101",
		},
	},
	"files": {
		made: `GET /nodes/pve1/storage/local/content content=iso => "size":3,"volid":"local:iso/seed.iso"
			GET /nodes/pve1/storage/local/content content=vztmpl => local:vztmpl/nginx_1.29.tar"
			GET VM/config => "scsi0":"local-lvm:vm-100-disk-0,`,
		changed: `GET /nodes/pve1/storage/local/content => !talos-1.img
			GET /nodes/pve1/storage/local/content => "volid":"local:iso/talos-2.img"
			GET /nodes/pve1/storage/local/content => "volid":"local:import/small.qcow2"
			GET /nodes/pve2/storage/local/content => "volid":"local:vztmpl/own.tar.gz"`,
		read: "local:import/cloud.qcow2 local:import/small.qcow2 local:iso/talos-2.img 9.1 pve1 pve2 pve3 " +
			"ceph local local-lvm local-zfs nfs web 192.0.2.53 UTC simulated",
		imports: map[string]string{"proxmox_download_file.alpine": "pve1/local:vztmpl/alpine.tar.xz"},
	},
	"clones": {
		before: func(s *pvesim.Server) {
			s.AddGuest(pvesim.Guest{VMID: 900, Type: pvesim.Container, Config: map[string]string{
				"hostname": "base", "template": "1", "unprivileged": "1", "rootfs": "local-zfs:4", "arch": "amd64",
				"ostype": "debian", "memory": "512", "swap": "0", "net0": "name=eth0,bridge=vmbr0,ip=dhcp",
			}})
		},
		made: `GET /nodes/pve1/lxc/101/config => "rootfs":"local-zfs:basevol-900-disk-0/subvol-101-disk-0,size=4G"
			GET /nodes/pve2/lxc/102/config => "mp0":"ceph:vm-102-disk-0,
			GET /nodes/pve2/lxc/102/status/current => "status":"running"
			GET /nodes/pve1/lxc/100/config => !lock`,
		changed: `GET /nodes/pve1/lxc/101/config => "memory":1024`,
		read:    "full linked linked",
	},
	"hardware": {
		rare: true,
		made: `GET /nodes/pve1/network/vmbr1 => "cidr":"192.0.2.1/24"
			GET VM/config => "hostpci0":"mapping=gpu`,
		changed: `GET /nodes/pve1/network/vmbr1 => !192.0.2.1
			GET /nodes/pve1/network/vmbr1 => "active":1,"autostart":1,"bridge_fd":"0","bridge_ports":"eno1.20"
			GET /nodes/pve1/network type=vlan => "vlan-id":"20","vlan-raw-device":"eno1"
			GET /cluster/mapping/pci => !transcoding
			GET /cluster/mapping/dir/media => path=/srv/media`,
		read:    "pve1 pve2",
		imports: map[string]string{"proxmox_network_linux_vlan.dmz": "pve1:eno1.20", "proxmox_hardware_mapping_pci.gpu": "gpu"},
	},
	"access": {
		rare: true,
		made: `GET /access/groups/monitors => "members":["exporter@pve"]
			GET /access/acl => "propagate":0,"roleid":"Watch","type":"token","ugid":"exporter@pve!scrape"`,
		changed: `GET /access/roles/Watch => {"Sys.Audit":1,"VM.Audit":1}
			GET /access/users/exporter@pve => "enable":0
			GET /access/users/exporter@pve/token => For the graphs
			GET /access/acl => "propagate":1,"roleid":"Watch"`,
		read:    "VM.Audit VM.Clone exporter@pve fleet@pve root@pam",
		imports: map[string]string{"proxmox_virtual_environment_role.watch": "Watch", "proxmox_acl.scrape": "/vms?exporter@pve!scrape?Watch"},
	},
	"groups": {
		rare:    true,
		options: pvesim.Options{Major: 8},
		made:    `GET /cluster/ha/resources/100 => "group":"near"`,
		changed: `GET /cluster/ha/resources/100 => "group":"far"
			GET /cluster/ha/groups/near => "nodes":"pve1:2,pve3:1","nofailback":0,"restricted":1`,
		read:    "far near pve1 pve3",
		imports: map[string]string{"proxmox_hagroup.near": "near"},
	},
}

// A sample has the common stories, with our runs, and tofu judges what they leave.
// A whole run has all, and also lets tofu take each step.
func TestLifecycles(t *testing.T) {
	t.Parallel()
	for name, story := range lifecycles {
		if story.rare && !testkit.Whole() {
			continue
		}
		t.Run(name+" by us", func(t *testing.T) {
			t.Parallel()
			story.run(t, name, func(f *testkit.Fleet) {
				applyWithConsent(f)
				f.Sim.WaitIdle()
				f.Plan("--all").Unchanged()
			})
		})
		if testkit.Whole() {
			t.Run(name+" by tofu", func(t *testing.T) {
				t.Parallel()
				story.run(t, name, func(f *testkit.Fleet) {
					f.Tofu(testkit.TofuVersions[0]).Apply()
					f.Sim.WaitIdle()
					f.TofuPlansNoChange()
				})
			})
		}
	}
}

var askedConsent = regexp.MustCompile(`vms_allow=(\S+:[a-z]+)`)

// applyWithConsent does as a refusal tells its reader to.
func applyWithConsent(f *testkit.Fleet) {
	outcome := f.Apply("--all")
	args := []string{"--all"}
	for _, asked := range askedConsent.FindAllStringSubmatch(outcome.Msg, -1) {
		args = append(args, "--allow", asked[1])
	}
	if len(args) > 1 {
		outcome = f.Apply(args...)
	}
	outcome.OK()
}

func (story lifecycle) run(t *testing.T, name string, apply func(f *testkit.Fleet)) {
	text, err := os.ReadFile("testdata/" + name + ".tf")
	if err != nil {
		t.Fatal(err)
	}
	f := testkit.NewFleet(t, testkit.FleetOptions{Sim: story.options, Config: fstest.MapFS{
		"envs/prod/root.tf": {Data: []byte(lifecycleRoot)}, "envs/prod/main.tf": {Data: text},
	}})
	f.Env["PROXMOX_VE_ENDPOINT"], f.Env["PROXMOX_VE_API_TOKEN"] = f.Sim.Endpoint(), f.Sim.Token()
	f.Env["TF_VAR_folder"] = f.Dir
	c, tofu := clientOf(t, f.Sim), f.Tofu(testkit.TofuVersions[0])
	if story.before != nil {
		story.before(f.Sim)
	}
	found := f.Sim.Snapshot()
	for _, name := range []string{"seed.iso", "small.qcow2", "own.tar.gz"} {
		f.WriteFile(name, "abc")
	}

	f.WriteVarFile("changed = false")
	apply(f)
	c.play(story.made)
	f.WriteVarFile("changed = true")
	apply(f)
	c.play(story.changed)
	if got := tofu.Run("output", "-raw", "read").OK().Stdout; got != story.read {
		t.Errorf("the data sources read %q, want %q", got, story.read)
	}
	restarted(t, f.Sim, story.options).play(story.changed)

	if len(story.imports) > 0 {
		story.adopt(f, apply)
	}
	f.TofuPlansNoChange()

	f.WriteFile("config/envs/prod/main.tf", "")
	apply(f)
	left := f.Sim.Snapshot()
	count := func(s pvesim.Snapshot) [8]int {
		return [8]int{len(s.Guests), len(s.Volumes), len(s.Files), len(s.Pools), len(s.HARules), len(s.HAGroups),
			len(s.Mappings), len(s.Interfaces)}
	}
	if count(left) != count(found) || !reflect.DeepEqual(left.Directory, found.Directory) {
		t.Errorf("left behind: %+v", left)
	}
	for key, firewall := range left.Firewalls { // the provider leaves the cluster's and the nodes' options
		if strings.HasPrefix(key, "guests/") || len(firewall.Rules)+len(firewall.Aliases)+len(firewall.IPSets)+len(firewall.Groups) > 0 {
			t.Errorf("left behind in the firewall %s: %+v", key, firewall)
		}
	}
}

// adopt takes objects out of the state, and imports them again.
func (story lifecycle) adopt(f *testkit.Fleet, apply func(*testkit.Fleet)) {
	forget, imports := []string{"state", "rm"}, ""
	for address, id := range story.imports {
		forget = append(forget, address)
		imports += fmt.Sprintf("import {\n to = %s\n id = %q\n}\n", address, id)
	}
	f.Tofu(testkit.TofuVersions[0]).Run(forget...).OK()
	f.WriteFile("config/envs/prod/imports.tf", imports)
	f.Sim.Reset()
	apply(f)
	f.NoWrites()
	f.WriteFile("config/envs/prod/imports.tf", "")
}

// restarted returns a new cluster, filled from the JSON of this one.
func restarted(t *testing.T, sim *pvesim.Server, options pvesim.Options) *client {
	t.Helper()
	text, err := json.Marshal(sim.Snapshot())
	var saved pvesim.Snapshot
	if err != nil || json.Unmarshal(text, &saved) != nil {
		t.Fatalf("the snapshot is no JSON: %v", err)
	}
	c := connect(t, options)
	c.sim.Restore(saved)
	return c
}
