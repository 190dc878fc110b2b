package pvesim_test

import (
	"net/http"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

// These follow Proxmox's source into the branches beside those that were recorded. In each, VM 100 runs on pve1
// with ZFS disks at scsi0 and scsi1, and has been given the patch through the control API.
var sourceStories = map[string]struct{ patch, script string }{
	"a create numbers its disks by the alphabet": {`{}`, `
		POST /nodes/pve1/qemu vmid=101 scsi2=ceph:2 scsi10=ceph:3 sata0=ceph:1 efidisk0=ceph:1 => task: OK
		GET /nodes/pve1/qemu/101/config => "efidisk0":"ceph:vm-101-disk-0,
		GET /nodes/pve1/qemu/101/config => "scsi10":"ceph:vm-101-disk-2,size=3G","scsi2":"ceph:vm-101-disk-3,`},
	"a failed create frees only what it made": {`{}`, `
		POST /nodes/pve1/storage/ceph/content vmid=101 filename=vm-101-old size=1G => 200 OK
		POST /nodes/pve1/qemu vmid=101 scsi0=ceph:1 scsi1=ceph:1,format=qcow2 => unsupported format
		GET /nodes/pve1/storage/ceph/content => !vm-101-disk-0
		GET /nodes/pve1/storage/ceph/content => vm-101-old
		DELETE /nodes/pve1/storage/ceph/content/vm-101-old delay=5 => {"data":null}
		GET /nodes/pve1/storage/ceph/content => {"data":[]}`},
	"a forced deletion of a disk in a snapshot stays pending": {`{"running": false}`, `
		POST VM/snapshot snapname=s1 => task: OK
		PUT VM/config delete=scsi1 force=1 => unable to apply pending change scsi1 : unable to delete
		GET VM/pending => "delete":2,"key":"scsi1"
		DELETE VM/snapshot/s1 => task: OK
		POST VM/status/start => task: OK
		GET /nodes/pve1/storage/local-zfs/content => !vm-100-disk-1`},
	"a cloud-init drive never becomes unused": {`{"running": false}`, `
		POST VM/snapshot snapname=s1 => task: OK
		PUT VM/config ide0=local-zfs:cloudinit => 200 OK
		POST VM/move_disk disk=ide0 storage=nfs => task: OK
		GET /nodes/pve1/storage/local-zfs/content => !cloudinit
		POST VM/snapshot/s1/rollback => task: OK
		GET VM/config => !cloudinit
		GET /nodes/pve1/storage/nfs/content => !cloudinit`},
	"a new system disk keeps the boot order": {`{"running": false}`, `
		PUT VM/config scsi0=local-zfs:5,discard=on => 200 OK
		GET VM/config => "boot":"order=scsi0;net0"
		GET VM/config => "unused0":"local-zfs:vm-100-disk-0"`},
	"a volume goes with its owner, whoever has it attached": {`{"running": false}`, `
		POST /nodes/pve1/qemu vmid=101 scsi0=local-zfs:vm-100-disk-1 => task: OK
		DELETE VM => task: OK
		POST /nodes/pve1/qemu/101/status/start => no zvol device link for 'vm-100-disk-1'`},
	"a pending deletion of a 0 does not show as done": {`{"config": {"numa": "0"}, "running": false}`, `
		POST VM/status/start => task: OK
		PUT VM/config delete=numa,cores => 200 OK
		GET VM/config => "numa":0
		GET VM/config => !cores`},
	"a SCSI disk is gone though its controller stays": {`{"keeps_devices": true}`, `
		PUT VM/config delete=scsi1 => error on hot-unplugging device 'virtioscsi1'
		PUT VM/config delete=scsi1 => 200 OK
		GET VM/config => "unused0":"local-zfs:vm-100-disk-1"
		PUT VM/config virtio0=ceph:1 => 200 OK
		PUT VM/config delete=virtio0 => error on hot-unplugging device 'virtio0'
		PUT VM/config delete=virtio0 => error on hot-unplugging device 'virtio0'`},
	"a shared controller is unplugged only with its last disk": {
		`{"keeps_devices": true, "config": {"scsihw": "virtio-scsi-pci", "boot": "order=net0"}, "running": false}`, `
		POST VM/status/start => task: OK
		PUT VM/config delete=scsi1 => 200 OK
		PUT VM/config delete=scsi0 => error on hot-unplugging device 'scsihw0'`},
	"an agent that is switched off is still configured": {`{"config": {"agent": "0"}, "running": false}`, `
		POST VM/agent/ping => 500 VM 100 is not running
		PUT VM/config delete=agent => 200 OK
		POST VM/agent/ping => 500 No QEMU guest agent configured`},
	"no guest shuts down in no time": {`{}`, `
		POST VM/status/shutdown timeout=0 => task: VM quit/powerdown failed`},
	"a clone needs the host's devices": {`{"config": {"usb0": "host=1-2"}, "running": false}`, `
		POST VM/clone newid=101 => 500 only root can set 'usb0' config for real devices`},
	"a running disk with io_uring cannot go to thick LVM": {`{}`, `
		PUT VM/config scsi2=ceph:1,aio=io_uring => 200 OK
		POST VM/move_disk disk=scsi2 storage=thick => known to cause issues with aio=io_uring
		POST VM/status/stop => task: OK
		POST VM/move_disk disk=scsi2 storage=thick => task: OK`},
	"replication ties a guest to its targets": {`{"replicated_to": ["pve2"]}`, `
		GET /cluster/replication => "guest":100,"id":"100-0","jobnum":0,"source":"pve1","target":"pve2"
		PUT VM/config scsi2=local-lvm:1 => 500 cannot add non-replicatable volume
		POST VM/snapshot snapname=s1 => task: OK
		POST VM/migrate target=pve3 online=1 with-local-disks=1 => 500 Cannot live-migrate replicated VM
		POST VM/migrate target=pve2 online=1 with-local-disks=1 => task: OK
		GET /cluster/replication => "source":"pve2","target":"pve1"
		POST /nodes/pve2/qemu/100/status/stop => task: OK
		DELETE /nodes/pve2/qemu/100 => 500 There is a replication job '100-0'
		DELETE /nodes/pve2/qemu/100 purge=1 => task: OK
		GET /cluster/replication => {"data":[]}`},
	"what any release takes is taken": {`{"running": false}`, `
		PUT VM/config agent=1,freeze-fs=0 cpu=host,level=30 net1=virtio,bridge=vmbr0,host-tunnel=1 => 200 OK
		PUT VM/config agent=on,freeze-fs-on-backup=no efidisk0=ceph:1,ms-cert=2023k => 200 OK
		GET /nodes/localhost/qemu/100/config _dc=1 => "name":"old"
		GET /nodes/pve1/storage/ceph/status storage=ceph => 200 OK
		GET /nodes/pve1/storage/ceph/content content=disks => invalid content type 'disks'
		POST /nodes/pve1/qemu vmid=101 archive=local:backup/a.vma => 501 the simulator has no backups`},
}

func TestSourceStories(t *testing.T) {
	t.Parallel()
	for name, story := range sourceStories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := withFileStore(t)
			c.sim.AddVM(100, "old")
			c.control("PATCH /guests/100", story.patch)
			c.play(story.script)
		})
	}
}

func TestARestrictedTokenBesideTheRecordedOnes(t *testing.T) {
	t.Parallel()
	c := withFileStore(t)
	c.sim.AddVM(100, "old")
	c.sim.SetReplication(100, "pve2")
	c.sim.SetToken(lesserToken, pvesim.ACL{"/": c.sim.Privileges("Datastore.AllocateSpace", "VM.Audit")})
	c.token = lesserToken
	c.play(`GET /cluster/replication => {"data":[]}
		POST /nodes/pve1/qemu vmid=101 storage=ceph => 403 Permission check failed (/storage/ceph, Datastore.AllocateSpace)
		PUT VM/config delete=scsi1 force=1 => hotplug problem - 403 Permission check failed (/storage/local-zfs,`)
}

func TestAJSONBody(t *testing.T) {
	t.Parallel()
	c := connect(t, pvesim.Options{})
	c.sim.AddVM(100, "old")
	for body, want := range map[string]string{
		`{"onboot": true, "cores": 4, "tags": ["b", "a"], "delete": ["agent", "ostype"]}`: "200 OK",
		`{"ciuser": "ops\n"}`: "500 unable to parse value of 'ciuser' - property contains a line feed",
	} {
		url := c.sim.Endpoint() + "api2/json/nodes/pve1/qemu/100/config"
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, url, strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Content-Type", "application/json")
		if got := c.do(request); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s", body, got)
		}
	}
	c.play(`GET VM/config => "tags":"a;b"
		GET VM/config => !ostype`)
}
