package pvesim_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

const (
	lesserToken = "lesser@pve!t=secret"
	create100   = "POST /nodes/pve1/qemu vmid=100 "
)

// withFileStore starts a default cluster that also has a local directory for disks, a plain LVM and an image.
func withFileStore(t *testing.T) *client {
	t.Helper()
	c := connect(t, pvesim.Options{})
	c.sim.AddStore(pvesim.Store{Name: "files", Type: "dir", Content: []string{"images", "import"}, Capacity: 2 << 30})
	c.sim.AddStore(pvesim.Store{Name: "thick", Type: "lvm", Content: []string{"images"}, Capacity: 2 << 30})
	c.sim.AddStore(pvesim.Store{Name: "only1", Type: "zfspool", Content: []string{"images"}, Nodes: []string{"pve1"}})
	c.sim.AddFile("files:import/cloud.qcow2")
	return c
}

// These follow Proxmox's source into what no recording covers. Each starts with no guest.
var diskStories = map[string]string{
	"each type of store has its own names and formats": create100 +
		`scsi0=nfs:1 scsi1=nfs:1,format=qcow2 scsi2=files:1 scsi3=files:1,format=qcow2 ide0=ceph:cloudinit => task: OK
		GET VM/config => "scsi1":"nfs:100/vm-100-disk-0.qcow2,size=1G"
		GET VM/config => "scsi3":"files:100/vm-100-disk-1.qcow2,size=1G"
		GET VM/config => "ide0":"ceph:vm-100-cloudinit,media=cdrom"
		PUT VM/config scsi4=local-lvm:1,format=qcow2 => 500 unsupported format 'qcow2'
		PUT VM/config scsi4=local-zfs:oops => 500 unable to parse zfs volume name 'oops'
		PUT VM/config scsi4=nfs:100/vm-100-disk-0.raw,format=qcow2 => different from storage format 'raw'
		PUT VM/config ide2=local:iso/fleet-nixos-installer.iso => explicit 'media=cdrom' is required
		PUT VM/config ide2=local:vztmpl/debian.tar.zst,media=cdrom => content type needs to be 'images' or 'iso'
		PUT VM/config efidisk0=files:1,efitype=4m => 200 OK
		GET VM/config => efitype=4m,size=528K`,
	"only a thick store runs out of space": create100 + `scsi0=files:5 scsi1=thick:1 => task: OK
		GET /nodes/pve1/storage/files/status => "avail":0
		PUT VM/config scsi2=thick:2 => out of space
		PUT VM/resize disk=scsi1 size=3G => out of space`,
	"a store can be missing on a node": create100 + `scsi0=only1:1 => task: OK
		GET /nodes/pve2/storage storage=only1 => "enabled":0
		GET /nodes/pve2/storage content=images,iso => !only1
		GET /nodes/pve1/storage target=pve2 => !local
		POST VM/migrate target=pve2 => 500 storage 'only1' is not available on node 'pve2'
		POST VM/migrate target=pve2 targetstorage=local-zfs => task: OK
		GET /nodes/pve2/qemu/100/config => "scsi0":"local-zfs:vm-100-disk-0,size=1G"`,
	"a cloud-init drive on a store without images fails only at the start": create100 + `ide0=local:cloudinit => task: OK
		POST VM/status/start => task: storage 'local' does not support content-type 'images'`,
	"an import takes the image's size, and its format if it can": create100 +
		`scsi0=files:0,import-from=files:import/cloud.qcow2 scsi1=ceph:0,import-from=files:import/cloud.qcow2 => task: OK
		GET VM/config => "scsi0":"files:100/vm-100-disk-0.qcow2,size=1G","scsi1":"ceph:vm-100-disk-0,size=1G"
		PUT VM/config scsi2=ceph:1,import-from=files:import/cloud.qcow2 => 'import-from' requires special syntax
		PUT VM/config scsi2=ceph:0,import-from=local:iso/fleet-nixos-installer.iso => has wrong type 'iso'
		PUT VM/config scsi2=ceph:0,import-from=/root/disk.raw => 500 Only root can pass arbitrary filesystem paths.
		POST /nodes/pve2/qemu vmid=101 scsi0=ceph:0,import-from=ceph:vm-100-disk-0 => owner VM 100 not on local node
		POST /nodes/pve1/qemu vmid=101 scsi0=ceph:0,import-from=ceph:vm-100-disk-0 => task: OK`,
	"a move keeps the format if it can, and falls back in silence": create100 + `scsi0=files:1,format=qcow2 => task: OK
		POST VM/move_disk disk=scsi0 storage=nfs delete=1 => task: OK
		GET VM/config => "scsi0":"nfs:100/vm-100-disk-0.qcow2,size=1G"
		POST VM/move_disk disk=scsi0 storage=nfs format=vmdk delete=1 => task: OK
		PUT VM/resize disk=scsi0 size=2G => task: can't resize this image format
		POST VM/move_disk disk=scsi0 storage=ceph format=qcow2 => task: OK
		POST VM/move_disk disk=unused0 storage=local-zfs delete=1 => task: OK
		GET VM/config => "unused0":"local-zfs:vm-100-disk-0"
		GET /nodes/pve1/storage/nfs/content vmid=100 => {"data":[]}
		POST VM/move_disk disk=scsi99 storage=nfs => does not have a value in the enumeration 'ide0, ide1,`,
	"a snapshot keeps a disk that was moved away": create100 + `scsi0=local-zfs:1 => task: OK
		POST VM/snapshot snapname=s1 => task: OK
		POST VM/move_disk disk=scsi0 storage=ceph => task: OK
		PUT VM/config delete=unused0 => volume is still in use (snapshot?)
		POST VM/snapshot/s1/rollback => task: OK
		GET VM/config => "unused1":"ceph:vm-100-disk-0"
		GET VM/config => !unused0`,
	"only ZFS refuses a rollback past a newer snapshot": create100 + `scsi0=local-lvm:1 scsi1=ceph:1 => task: OK
		POST VM/snapshot snapname=s1 => task: OK
		PUT VM/config scsi2=local-zfs:1 => 200 OK
		POST VM/snapshot snapname=s2 => task: OK
		POST VM/snapshot/s1/rollback => task: OK
		PUT VM/snapshot/s2/config description=later => 200 OK
		GET VM/snapshot => "description":"later","name":"s2"
		PUT VM/config scsi3=thick:1 => 200 OK
		POST VM/snapshot snapname=s3 => task: snapshot feature is not available`,
	"the memory goes to a shared store, and is erased with the guest": create100 +
		`memory=64 scsi0=files:1,format=qcow2 scsi1=ceph:1 start=1 => task: OK
		POST VM/snapshot snapname=warm vmstate=1 => task: OK
		GET VM/snapshot/warm/config => "vmstate":"ceph:vm-100-state-warm"
		POST VM/status/stop => task: OK
		DELETE VM => task: OK
		GET /nodes/pve1/storage/ceph/content => {"data":[]}`,
	"a linked clone's name depends on its store": create100 +
		`scsi0=files:1 scsi1=local-lvm:1 scsi2=ceph:1 template=1 => task: OK
		POST VM/snapshot snapname=s1 => task: you can't take a snapshot if it's a template
		POST VM/template => 500 you can't convert a template to a template
		POST VM/clone newid=101 format=raw => 500 parameter 'format' not allowed for linked clones
		POST VM/clone newid=101 => task: OK
		GET /nodes/pve1/qemu/101/config => "scsi0":"files:100/base-100-disk-0.raw/101/vm-101-disk-0.qcow2,size=1G"
		GET /nodes/pve1/qemu/101/config => "scsi1":"local-lvm:vm-101-disk-0,size=1G"
		GET /nodes/pve1/qemu/101/config => "scsi2":"ceph:base-100-disk-0/vm-101-disk-0,size=1G"
		POST VM/migrate target=pve2 => task: migration aborted
		POST /nodes/pve1/qemu/101/migrate target=pve2 => task: migration aborted
		POST /nodes/pve1/qemu/101/move_disk disk=scsi0 storage=nfs delete=1 => task: OK
		DELETE VM => task: base volume 'ceph:base-100-disk-0' is still in use
		POST /nodes/pve1/qemu/101/move_disk disk=scsi2 storage=nfs delete=1 => task: OK
		DELETE VM => task: OK`,
	"plain LVM has no linked clones": create100 + `scsi0=thick:1 => task: OK
		POST VM/template => task: OK
		GET VM/feature feature=clone => "hasFeature":0
		POST VM/clone newid=101 => 500 Linked clone feature is not supported for 'thick:vm-100-disk-0' (scsi0)`,
	"a clone from a snapshot has the options of that time": create100 + `cores=1 scsi0=nfs:1,format=qcow2 => task: OK
		POST VM/snapshot snapname=s1 => task: OK
		PUT VM/config cores=2 scsi1=local-zfs:1 => 200 OK
		POST VM/snapshot snapname=s2 => task: OK
		POST VM/clone newid=101 snapname=s3 => 500 snapshot 's3' does not exist
		POST VM/clone newid=101 snapname=s2 => Full clone feature is not supported for a snapshot of 'local-zfs:
		POST VM/clone newid=101 snapname=s1 target=pve2 storage=files => 500 can't clone to non-shared storage 'files'
		POST VM/clone newid=101 snapname=s1 target=pve2 storage=ceph => task: OK
		GET /nodes/pve2/qemu/101/config => "cores":1
		GET /nodes/pve2/qemu/101/config => !parent
		GET /nodes/pve1/tasks vmid=100 => "type":"qmclone"
		POST VM/clone newid=101 snapname=s1 => failed: File exists
		GET /nodes/pve2/qemu/101/config => "scsi0":"ceph:vm-101-disk-0,size=1G"`,
	"snapshots of local disks migrate only offline": create100 + `scsi0=local-zfs:1 start=1 => task: OK
		POST VM/snapshot snapname=s1 vmstate=1 => task: OK
		POST VM/migrate target=pve2 online=1 with-local-disks=1 => task: migration aborted
		POST VM/status/stop => task: OK
		POST VM/migrate target=pve2 targetstorage=files => task: migration aborted
		POST VM/migrate target=pve2 targetstorage=local => 500 storage 'local' does not support vm images
		POST VM/migrate target=pve2 => task: OK
		POST /nodes/pve2/qemu/100/snapshot/s1/rollback => task: OK
		GET /nodes/pve2/storage/local-zfs/content => vm-100-state-s1`,
	"a snapshot's local ISO keeps a VM on its node": create100 +
		`scsi0=ceph:1 ide2=local:iso/fleet-nixos-installer.iso,media=cdrom => task: OK
		POST VM/snapshot snapname=s1 => task: OK
		PUT VM/config ide2=none => 200 OK
		POST VM/migrate target=pve2 => task: migration aborted
		DELETE VM/snapshot/s1 => task: OK
		POST VM/migrate target=pve2 => task: OK`,
	"a live migration numbers the disks afresh": create100 + `scsi0=local-zfs:1 scsi1=local-zfs:2 => task: OK
		PUT VM/config delete=scsi0 force=1 => 200 OK
		POST VM/status/start => task: OK
		POST VM/migrate target=pve2 online=1 with-local-disks=1 targetstorage=local-zfs:files => task: OK
		GET /nodes/pve2/qemu/100/config => "scsi1":"files:100/vm-100-disk-0.raw,format=raw,size=2G"
		GET /nodes/pve1/storage/local-zfs/content => {"data":[]}`,
	"a borrowed volume goes with its owner": create100 + `scsi0=local-zfs:1 => task: OK
		POST /nodes/pve1/qemu vmid=101 scsi0=local-zfs:vm-100-disk-0 => task: OK
		POST /nodes/pve1/qemu/101/migrate target=pve2 => task: migration aborted
		DELETE VM => task: OK
		POST /nodes/pve1/qemu/101/status/start => task: timeout: no zvol device link`,
	"a volume that nothing names outlives its owner, unless asked": create100 + `=> task: OK
		POST /nodes/pve1/storage/ceph/content vmid=100 filename=spare size=1G => 500 illegal name 'spare'
		POST /nodes/pve1/storage/ceph/content vmid=100 filename=vm-100-a size=1G => "ceph:vm-100-a"
		POST /nodes/pve1/storage/nfs/content vmid=100 filename=b.qcow2 size=1024 => "nfs:100/b.qcow2"
		DELETE VM => task: OK
		GET /nodes/pve1/storage/nfs/content/100/b.qcow2 => "size":1048576
		DELETE /nodes/pve1/storage/nfs/content/100/b.qcow2 => task: OK
		GET /nodes/pve1/storage/nfs/content vmid=100 => {"data":[]}
		POST /nodes/pve1/qemu vmid=100 => task: OK
		DELETE VM destroy-unreferenced-disks=1 => task: OK
		GET /nodes/pve1/storage/ceph/content => {"data":[]}`,
	"each route misses a guest in its own way": `
		PUT VM/resize disk=scsi0 size=1G => task: Configuration file 'nodes/pve1/qemu-server/100.conf' does not exist
		POST VM/snapshot/s1/rollback => task: Configuration file
		POST VM/snapshot snapname=s1 => 500 Configuration file
		POST VM/migrate target=pve2 => 500 Configuration file
		POST VM/move_disk disk=scsi0 storage=nfs => 500 Configuration file
		POST VM/move_disk disk=scsi0 target-vmid=101 => 500 could not find VM 100
		GET VM/feature feature=copy => 500 unable to find configuration file for VM 100 on node 'pve1'`,
}

func TestDiskStories(t *testing.T) {
	t.Parallel()
	playEach(t, diskStories, withFileStore)
}

func TestPrivilegesOfDiskRoutes(t *testing.T) {
	t.Parallel()
	c := withFileStore(t)
	c.sim.AddVM(100, "old")
	c.sim.AddFile("local:snippets/vm-100-user.yaml")
	c.token = lesserToken
	for lacking, script := range map[string]string{
		"VM.Allocate":    "POST VM/clone newid=101 => 403 Permission check failed\n",
		"SDN.Use":        "POST VM/clone newid=101 => (/sdn/zones/localnetwork/vmbr0, SDN.Use)",
		"VM.Clone":       "PUT VM/config scsi2=ceph:0,import-from=local-zfs:vm-100-disk-0 => (/vms/100, VM.Clone)",
		"VM.Config.Disk": "POST VM/migrate target=pve2 online=1 targetstorage=ceph => (/vms/100, VM.Config.Disk)",
		"Datastore.AllocateSpace": `POST VM/clone newid=101 storage=ceph => (/storage/ceph, Datastore.AllocateSpace)
			POST VM/move_disk disk=scsi0 storage=nfs => (/storage/nfs, Datastore.AllocateSpace)`,
		"Datastore.Allocate": `GET /nodes/pve1/storage/local/content => !snippets
			DELETE /nodes/pve1/storage/local-zfs/content/vm-100-disk-0 => (/storage/local-zfs, Datastore.Allocate)`,
	} {
		c.sim.SetToken(lesserToken, pvesim.ACL{"/": c.sim.Privileges(lacking)})
		c.play(script)
	}
}

func TestADiskKeepsItsData(t *testing.T) {
	t.Parallel()
	c := withFileStore(t)
	c.play(create100 + "scsi0=local-zfs:1 => task: OK\nPOST /nodes/pve1/qemu vmid=101 => task: OK")
	made, _ := c.sim.Disk(100, "scsi0")
	c.play(`POST VM/move_disk disk=scsi0 storage=files format=qcow2 delete=1 => task: OK
		POST VM/move_disk disk=scsi0 target-vmid=101 target-disk=virtio3 => task: OK
		POST /nodes/pve1/qemu/101/migrate target=pve2 => task: OK
		POST /nodes/pve2/qemu/101/template => task: OK`)
	want := made
	want.ID, want.Store, want.Format, want.Node, want.VMID = "files:101/base-101-disk-0.qcow2", "files", "qcow2", "pve2", 101
	if got := c.sim.Volumes(); len(got) != 1 || got[0] != want {
		t.Errorf("want only %+v, got %+v", want, got)
	}
}

func TestOnlyTheLogSaysWhyAMigrationFailed(t *testing.T) {
	t.Parallel()
	c := withFileStore(t)
	c.sim.AddVM(100, "old")
	_, upid, _ := strings.Cut(c.send("POST VM/migrate target=pve2 online=1"), `"data":"`)
	c.play("GET /nodes/pve1/tasks/" + strings.TrimSuffix(upid, `"}`) + "/log => without with-local-disks option")
}

func TestSnapshotsAndStoresByHand(t *testing.T) {
	t.Parallel()
	c := withFileStore(t)
	c.sim.AddVM(100, "old")
	control := func(method, path, body string, want int) {
		t.Helper()
		reply := httptest.NewRecorder()
		c.sim.Control().ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(body)))
		if reply.Code != want {
			t.Fatalf("%s %s %s: %d %s", method, path, body, reply.Code, reply.Body)
		}
	}
	control("POST", "/guests/100/snapshots", `{"name": "before"}`, http.StatusOK)
	for _, refused := range []string{`{"name": "before"}`, `{"name": "current"}`, `{}`} {
		control("POST", "/guests/100/snapshots", refused, http.StatusBadRequest)
	}
	c.play(`GET VM/config => "parent":"before"`)
	control("DELETE", "/guests/100/snapshots/before", "", http.StatusOK)
	c.play("GET VM/snapshot => !before")

	control("PUT", "/stores/nope", `{"inactive": true}`, http.StatusBadRequest)
	control("PUT", "/stores/nfs", `{"inactive": true}`, http.StatusOK)
	c.play(`GET /nodes/pve1/storage/nfs/status => "active":0,"avail":0
		GET /nodes/pve1/storage/nfs/content => 500 storage 'nfs' is not online
		POST VM/move_disk disk=scsi0 storage=nfs => task: storage migration failed: storage 'nfs' is not online`)
	control("PUT", "/stores/nfs", `{"inactive": false}`, http.StatusOK)
	c.play("POST VM/move_disk disk=scsi0 storage=nfs => task: OK")
}

func TestASavedClusterKeepsItsSnapshots(t *testing.T) {
	t.Parallel()
	first, second := withFileStore(t), withFileStore(t)
	first.sim.AddVM(100, "old")
	first.sim.TakeSnapshot(100, "before")
	first.play("PUT VM/resize disk=scsi0 size=30G => task: OK\nPOST VM/clone newid=101 => task: OK")
	text, err := json.Marshal(first.sim.Snapshot())
	var saved pvesim.Snapshot
	if err != nil || json.Unmarshal(text, &saved) != nil {
		t.Fatalf("%v: %s", err, text)
	}
	second.sim.Restore(saved)
	second.play(`GET /nodes/pve1/tasks typefilter=qmclone => "id":"100"
		POST VM/snapshot/before/rollback => task: OK
		GET /nodes/pve1/storage/local-zfs/content/vm-100-disk-0 => "size":21474836480`)
}
