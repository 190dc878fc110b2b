package main

import (
	"maps"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const (
	firstVMID = 9900
	lastVMID  = 9909
	secret    = "0b1d5c4e-93a7-4f62-8c05-7e2f6a9d1b38"
	token     = "fleet@pve!ansible=" + secret
)

// cluster is a simulated Proxmox with other people's guests, and the settings that point at it.
type cluster struct {
	*pvesim.Server
	t       *testing.T
	env     map[string]string
	tmp     string
	guests  []pvesim.Guest // the bystanders
	volumes []pvesim.Volume
}

// newCluster has small nodes, and a store of each type.
func newCluster(t *testing.T, taskTime time.Duration) *cluster {
	t.Helper()
	node := pvesim.NodeLayout{CPUs: 2, MemoryMB: 8192, Bridges: []pvesim.Bridge{{Name: "vmbr0"}, {Name: "vmbr1"}}}
	return startCluster(t, pvesim.Options{TaskTime: taskTime, Layout: &pvesim.Layout{
		Nodes: map[string]pvesim.NodeLayout{"pve1": node, "pve2": node},
		Stores: map[string]pvesim.StoreLayout{
			"local":     {Type: "dir", Content: []string{"iso"}, SizeGB: 252},
			"local-zfs": {Type: "zfspool", Content: []string{"images", "rootdir"}, SizeGB: 501},
			"files":     {Type: "dir", Content: []string{"images"}, SizeGB: 252},
			"thick":     {Type: "lvm", Content: []string{"images"}, SizeGB: 40},
			"thin":      {Type: "lvmthin", Content: []string{"images"}, SizeGB: 252},
			"ceph":      {Type: "rbd", Content: []string{"images"}, SizeGB: 252, Shared: true},
			"small":     {Type: "lvm", Content: []string{"images"}, SizeGB: 4},
		},
	}})
}

func startCluster(t *testing.T, options pvesim.Options) *cluster {
	t.Helper()
	sim := pvesim.Start(t, options)
	// Not t.TempDir: the provider listens on a socket below it, whose path must be short.
	tmp, err := os.MkdirTemp("", "a ${b}")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(tmp) })
	c := &cluster{Server: sim, t: t, tmp: tmp, env: map[string]string{
		"PROXMOX_VE_ENDPOINT": sim.Endpoint(), "PROXMOX_VE_API_TOKEN": token, "PROXMOX_VE_INSECURE": "true",
		"NODE": "pve2", "STORE": "local-zfs", "BRIDGE": "vmbr1", "VMIDS": "9900-9909", "TMPDIR": tmp,
	}}
	c.grant(nil)
	sim.AddVM(firstVMID-1, "below")
	sim.AddVM(lastVMID+1, "above")
	return c
}

// grant gives the token the role that docs/start.md makes, and then some rules of its own.
func (c *cluster) grant(rules pvesim.ACL) {
	c.t.Helper()
	page, err := os.ReadFile(testkit.Root() + "/docs/start.md")
	if err != nil {
		c.t.Fatal(err)
	}
	_, role, _ := strings.Cut(string(page), `--privs "`)
	role, _, _ = strings.Cut(role, `"`)
	acl := pvesim.ACL{"/": strings.Fields(strings.ReplaceAll(role, `\`, ""))}
	maps.Copy(acl, rules)
	c.SetToken(token, acl)
}

// check returns the program's own value, for what needs no process.
func (c *cluster) check() *check {
	c.t.Helper()
	s, err := readSettings(func(name string) string { return c.env[name] })
	if err != nil {
		c.t.Fatal(err)
	}
	return &check{settings: s, pve: newClient(s), log: c.t.Output(), mark: newMark()}
}

// leaveVolume makes a volume that is named for a free VMID.
func (c *cluster) leaveVolume(vmid int, store string) {
	c.t.Helper()
	c.AddGuest(pvesim.Guest{VMID: vmid, Node: "pve2", Config: map[string]string{"scsi0": store + ":1"}})
	c.Edit(vmid, func(g *pvesim.Guest) { delete(g.Config, "scsi0") })
	if err := c.check().pve.perform(c.t.Context(), "pve2", http.MethodDelete, vmPath("pve2", vmid), nil); err != nil {
		c.t.Fatal(err)
	}
}

// remember makes all that the cluster now holds a bystander.
func (c *cluster) remember() {
	c.guests, c.volumes = c.Guests(), c.Volumes()
	c.Reset()
}

// untouched fails the test unless only the range was written to, and the cluster holds what it held.
func (c *cluster) untouched() {
	c.t.Helper()
	for _, write := range c.Writes() {
		if write.VMID < firstVMID || write.VMID > lastVMID {
			c.t.Errorf("a write outside the range: %v", write)
		}
		if write.Params["destroy-unreferenced-disks"] == "1" || write.Params["purge"] == "1" {
			c.t.Errorf("a destroy that goes beyond its VM: %v %v", write, write.Params)
		}
	}
	c.WaitIdle()
	if diff := cmp.Diff(c.guests, c.Guests(), cmpopts.IgnoreUnexported(pvesim.Guest{})); diff != "" {
		c.t.Errorf("the guests differ:\n%s", diff)
	}
	if diff := cmp.Diff(c.volumes, c.Volumes(), cmpopts.IgnoreUnexported(pvesim.Volume{})); diff != "" {
		c.t.Errorf("the volumes differ:\n%s", diff)
	}
	if left, _ := os.ReadDir(c.tmp); len(left) > 0 {
		c.t.Errorf("temporary files are left: %v", left)
	}
}

// command returns `make test-proxmox`. Neither the developer's own settings nor an outer make's reach it.
func (c *cluster) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.t.Context(), "make", append([]string{"test-proxmox"}, args...)...)
	cmd.Dir = testkit.Root()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !strings.HasPrefix(name, "GO") && !slices.Contains([]string{"PATH", "HOME", "XDG_CACHE_HOME"}, name)
	})
	for name, value := range c.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

var firstBuild sync.Once

// built keeps parallel tests from all linking the same two programs, by one run that ends after the build.
func (c *cluster) built() {
	testkit.Mirror(c.t)
	firstBuild.Do(func() { _ = c.command("ROWS=none").Run() })
}

// make runs the target, and fails the test unless it ends as wanted, with each of words and no secret.
func (c *cluster) make(cmd *exec.Cmd, succeeds bool, words ...string) {
	c.t.Helper()
	out, err := cmd.CombinedOutput()
	c.t.Logf("%s", out)
	if (err == nil) != succeeds {
		c.t.Errorf("make ended with: %v", err)
	}
	for _, word := range words {
		if !strings.Contains(string(out), word) {
			c.t.Errorf("want %q in the output", word)
		}
	}
	if strings.Contains(string(out), secret) {
		c.t.Error("the output shows the token")
	}
}
