package pvesim_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

const smallLayout = `{
  "nodes": {
    "pve1": {"cpus": 4, "memory_mb": 8192, "bridges": ["vmbr0", {"name": "vmbr1", "vlan_aware": true}]},
    "pve2": {"cpus": 2, "bridges": ["vmbr0"]}
  },
  "stores": {
    "local": {"type": "dir", "content": ["iso", "snippets"]},
    "local-zfs": {"type": "zfspool", "content": ["images"]},
    "nfs": {"type": "nfs", "shared": true, "content": ["images"]}
  },
  "files": {"local:snippets/user.yaml": 100}
}`

func readLayout(t *testing.T, text string) (*pvesim.Layout, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "layout.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return pvesim.ReadLayout(path)
}

func withLayout(t *testing.T) *client {
	t.Helper()
	layout, err := readLayout(t, smallLayout)
	if err != nil {
		t.Fatal(err)
	}
	return connect(t, pvesim.Options{Layout: layout})
}

func TestALayoutSavedOnWindowsIsTheSame(t *testing.T) {
	t.Parallel()
	want, _ := readLayout(t, smallLayout)
	got, err := readLayout(t, "\ufeff"+strings.ReplaceAll(smallLayout, "\n", "\r\n"))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestABadLayoutNamesItsFault(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ old, new, want string }{
		"empty":          {smallLayout, " \n", "the file is empty. Write"},
		"UTF-16":         {smallLayout, "\xff\xfe{\x00}\x00", "Save it as UTF-8"},
		"last comma":     {`["vmbr0"]}`, `["vmbr0",]}`, "line 4: invalid character ']'"},
		"cut short":      {"100}\n}", "100}", "line 11: unexpected end of JSON input. Correct"},
		"a list":         {smallLayout, "[]", "the top level: this is a list. Write an object"},
		"no node":        {smallLayout, "{}", "nodes: there is no node. Add one"},
		"typo":           {`"cpus": 2`, `"cpu": 2`, `nodes.pve2: "cpu" is not a field. Use one of bridges, cpus, memory_mb`},
		"twice":          {`"pve2"`, `"pve1"`, `nodes: "pve1" is there twice. Remove one`},
		"quoted number":  {`"cpus": 2`, `"cpus": "2"`, "nodes.pve2.cpus: this is a string. Write a whole number"},
		"negative":       {`"cpus": 2`, `"cpus": -2`, "nodes.pve2.cpus: -2 is out of range. Give 1 to"},
		"bridge's field": {"vlan_aware", "vlans", `nodes.pve1.bridges[1]: "vlans" is not a field`},
		"type":           {"zfspool", "zfs", `stores.local-zfs.type: "zfs" is not a type of store. Use one of`},
		"content":        {`"zfspool", "content": ["images"]`, `"zfspool", "content": ["iso"]`, `cannot hold "iso". List`},
		"file's store":   {"local:snippets", "other:snippets", `the store "other", which is not in the layout. Add it`},
		"file's name":    {"snippets/user.yaml", "iso/debian", `files: "local:iso/debian" has a name that Proxmox`},
	} {
		_, err := readLayout(t, strings.Replace(smallLayout, c.old, c.new, 1))
		if err == nil || !strings.Contains(err.Error(), "layout.json") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}

const validKey = "ssh-ed25519%20AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"

func TestWithNoLayoutNoHardwareIsRefused(t *testing.T) {
	t.Parallel()
	connect(t, pvesim.Options{}).play(create100 + `cores=4096 sockets=4 memory=99999999 cpu=custom-x => task: OK
		PUT VM/config net0=virtio,bridge=any,tag=7,trunks=8-9,mtu=9000 sshkeys=ssh-ed25519%20AAAA => 200 OK
		PUT VM/config ide0=ceph:cloudinit cicustom=user=local:snippets/none.yaml => 200 OK
		POST VM/status/start => task: OK
		PUT VM/config net1=virtio,bridge=other => 200 OK
		POST VM/migrate target=pve2 online=1 => task: OK
		GET /nodes/pve1/network => {"data":[]}`)
}

var layoutStories = map[string]string{
	"each node has its own CPUs and bridges": create100 + `cores=4 => task: OK
		POST VM/status/start => task: OK
		POST VM/migrate target=pve2 online=1 => task: migration problems
		POST VM/status/stop => task: OK
		PUT VM/config net0=virtio,bridge=vmbr1 => 200 OK
		POST VM/migrate target=pve2 => task: OK
		POST /nodes/pve2/qemu/100/status/start => task: MAX 2 vcpus allowed per VM on this node
		PUT /nodes/pve2/qemu/100/config cores=1 => 200 OK
		POST /nodes/pve2/qemu/100/status/start => task: bridge 'vmbr1' does not exist`,
	"only a VLAN-aware bridge takes trunks": create100 + `net0=virtio=BC:24:11:00:00:01,bridge=vmbr0 start=1 => task: OK
		PUT VM/config net0=virtio=BC:24:11:00:00:01,bridge=vmbr0,trunks=5 => vlan aware feature need to be enabled
		PUT VM/config net0=virtio=BC:24:11:00:00:01,bridge=vmbr1,trunks=5 => 200 OK
		PUT VM/config net1=virtio,bridge=vmbr7 => 'netdev_add' failed`,
	"each line of sshkeys must be a whole key": create100 + `sshkeys=` + validKey + `%20100%%0A%0A => task: OK
		PUT VM/config sshkeys=no-pty%20` + validKey + `%0D%0A` + validKey + ` => 200 OK
		PUT VM/config sshkeys=ssh-ed25519%20AAAA => 500 SSH public key validation error
		PUT VM/config sshkeys=` + validKey[:len(validKey)-4] + ` => 500 SSH public key validation error
		PUT VM/config sshkeys=` + validKey + `%0A%23%20ops => 500 SSH public key validation error
		PUT VM/config sshkeys=ssh-rsa%20AAAAB3NzaC1yc2EAAAADAQABAAAAAn8B => 500 SSH public key validation error
		PUT VM/config sshkeys=a@b => invalid urlencoded string`,
	"a missing snippet fails the start": create100 + `ide0=nfs:cloudinit cicustom=user=local:snippets/no.yaml => task: OK
		POST VM/status/start => task: volume 'local:snippets/no.yaml' does not exist
		PUT VM/config cicustom=user=local:snippets/user.yaml => 200 OK
		POST VM/status/start => task: OK`,
}

func TestLayoutStories(t *testing.T) {
	t.Parallel()
	playEach(t, layoutStories, withLayout)
}
