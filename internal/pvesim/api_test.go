package pvesim_test

import (
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
)

// In each story VM 100 runs on pve1, with disks at scsi0 and scsi1.
var stories = map[string]struct {
	setUp  func(*pvesim.Server)
	script string
}{
	"a taken VMID is refused, whoever holds it": {
		func(s *pvesim.Server) { s.AddGuest(pvesim.Guest{VMID: 101, Type: pvesim.Container, Node: "pve2"}) }, `
		POST /nodes/pve1/qemu vmid=100 => 500 unable to create VM 100 - VM 100 already exists on node 'pve1'
		POST /nodes/pve1/qemu vmid=101 => 500 unable to create VM 101 - CT 101 already exists on node 'pve2'
		GET /nodes/pve2/qemu/101/config => 500 Configuration file 'nodes/pve2/qemu-server/101.conf' does not exist
		GET /cluster/nextid => {"data":"102"}`},
	"a hidden guest is in no list, but holds its VMID": {
		func(s *pvesim.Server) { s.Hide(100) }, `
		GET /cluster/resources type=vm => {"data":[]}
		GET /nodes/pve1/qemu => {"data":[]}
		GET VM/config => 403 Permission check failed (/vms/100, VM.Audit)
		GET /cluster/nextid vmid=100 => "errors":{"vmid":"VM 100 already exists"}
		GET /access/permissions path=/vms/100 => {"/vms/100":{}}
		GET /access/permissions path=/vms/101 => "VM.Audit":1
		GET /access/permissions => !/vms/100`},
	"a new guest has no name in the cluster's list": {nil, `
		POST /nodes/pve1/qemu vmid=200 name=fresh tags=B,a;b => task: OK
		GET /cluster/resources type=vm => "status":"unknown","vmid":200,"template":0,"tags":"B,a;b"
		GET /nodes/pve1/qemu => "name":"fresh"`},
	"a failed create frees its volumes and its VMID": {nil, `
		POST /nodes/pve1/qemu vmid=200 ide0=local-zfs:1 ide2=local:iso/none.iso,media=cdrom => volume 'local:iso/none.iso' does not exist
		GET /cluster/nextid vmid=200 => 200 OK
		GET /nodes/pve1/storage/local-zfs/content vmid=200 => {"data":[]}`},
	"a killed create leaves a bare lock": {
		func(s *pvesim.Server) { s.Inject(pvesim.Fault{Method: "POST", Path: "/qemu", When: pvesim.KillTask}) }, `
		POST /nodes/pve1/qemu vmid=200 name=lost => task: unexpected status
		GET /nodes/pve1/qemu/200/config => "lock":"create"}
		PUT /nodes/pve1/qemu/200/config name=found => 500 VM is locked (create)
		DELETE /nodes/pve1/qemu/200 => task: VM is locked (create)`},
	"bad parameters": {nil, `
		PUT VM/config corse=4 => "corse":"property is not defined in schema
		PUT VM/config name=under_score => 400 Parameter verification failed.
		PUT VM/config net0=virtio,bridge=vmbr0,tag=5000 => maximum value of 4094
		PUT VM/config balloon=4096 => 500 balloon value too large
		PUT VM/config args=-x => 500 only root can set 'args' config
		PUT VM/config cores=4 digest=0 => 500 checksum mismatch
		GET /no/such/thing => 501 Method 'GET /no/such/thing' not implemented`},
	"a parameter may repeat the path": {nil, `
		PUT VM/config vmid=100 node=pve1 cores=4 => 200 OK
		PUT VM/config vmid=101 cores=4 => conflicting values`},
	"a pool is named in the path or by a parameter": {
		func(s *pvesim.Server) { s.AddPool("fleet") }, `
		PUT /pools poolid=fleet vms=100 => 200 OK
		GET /pools poolid=fleet => "vmid":100
		PUT /pools/fleet vms=100 delete=1 => 200 OK
		GET /pools/fleet => "members":[]`},
	"what cannot be hot-plugged waits for a reboot": {nil, `
		PUT VM/config cores=4 tags=now => 200 OK
		GET VM/config => "cores":4
		GET VM/config current=1 => "cores":2
		GET VM/pending => {"key":"cores","pending":4,"value":2}
		GET VM/pending => {"key":"tags","value":"now"}
		POST VM/status/reboot => task: OK
		GET VM/pending => {"key":"cores","value":4}`},
	"memory is hot-plugged only once that is in force": {nil, `
		PUT VM/config hotplug=memory numa=1 memory=4096 => 200 OK
		GET VM/config current=1 => "memory":"2048"
		POST VM/status/reboot => task: OK
		PUT VM/config memory=8192 => 200 OK
		GET VM/config current=1 => "memory":"8192"`},
	"memory hot-plug needs NUMA to start": {nil, `
		PUT VM/config hotplug=memory => 200 OK
		POST VM/status/stop => task: OK
		POST VM/status/start => task: NUMA needs to be enabled`},
	"a reboot ends with the VM running, with no further request": {
		func(s *pvesim.Server) { s.SetTaskTime(time.Millisecond) }, `
		POST VM/status/reboot => task: OK
		GET VM/status/current => "status":"running"`},
	"a write that fails midway leaves the earlier keys pending": {nil, `
		PUT VM/config onboot=1 scsi2=local-zfs:vm-100-disk-9 => 500 timeout: no zvol device link for 'vm-100-disk-9'
		GET VM/pending => {"key":"onboot","pending":1}`},
	"a removed disk is kept until its unused entry is deleted": {nil, `
		PUT VM/config delete=scsi1 => 200 OK
		GET VM/config => "unused0":"local-zfs:vm-100-disk-1"
		PUT VM/config scsi3=local-zfs:vm-100-disk-1,size=1G => 200 OK
		GET VM/config => "scsi3":"local-zfs:vm-100-disk-1,size=40G"
		GET VM/config => !unused0
		PUT VM/config delete=scsi3 => 200 OK
		PUT VM/config delete=unused0 => 200 OK
		GET /nodes/pve1/storage/local-zfs/content => !disk-1`},
	"one volume is accepted at two interfaces": {nil, `
		PUT VM/config scsi2=local-zfs:vm-100-disk-1 => 200 OK
		GET VM/config => "scsi1":"local-zfs:vm-100-disk-1,size=40G","scsi2":"local-zfs:vm-100-disk-1,size=40G"`},
	"a disk that the guest will not let go stays pending": {
		func(s *pvesim.Server) { s.Edit(100, func(g *pvesim.Guest) { g.KeepsDevices = true }) }, `
		PUT VM/config delete=scsi1 => "scsi1":"hotplug problem
		GET VM/pending => {"delete":1,"key":"scsi1"`},
	"a resize fails in its task": {nil, `
		PUT VM/resize disk=scsi0 size=10G => task: shrinking disks is not supported
		PUT VM/resize disk=scsi5 size=10G => task: disk 'scsi5' does not exist
		PUT VM/resize disk=scsi0 size=+512M => task: OK
		GET VM/config => size=20992M`},
	"cloud-init values are never pending": {nil, `
		PUT VM/config ide0=local-zfs:cloudinit => 200 OK
		POST VM/status/reboot => task: OK
		PUT VM/config nameserver=192.0.2.53 => 200 OK
		GET VM/pending => !"pending"
		GET VM/cloudinit => {"key":"nameserver","pending":"192.0.2.53"}
		PUT VM/cloudinit => 200 OK
		GET VM/cloudinit => !"pending"`},
	"protection stops no shutdown": {
		func(s *pvesim.Server) { s.Set(100, map[string]string{"protection": "1"}) }, `
		PUT VM/config delete=scsi1 protection=0 => 500 can't remove drive 'scsi1' - protection mode enabled
		POST VM/status/shutdown => task: OK
		DELETE VM => 500 can't remove VM 100 - protection mode enabled`},
	"a destroy needs the VM off, and erases unused disks": {nil, `
		PUT VM/config delete=scsi1 => 200 OK
		DELETE VM => 500 VM 100 is running - destroy failed
		POST VM/status/stop => task: OK
		DELETE VM => task: OK
		GET /nodes/pve1/storage/local-zfs/content => {"data":[]}`},
	"a local ISO keeps a VM on its node": {nil, `
		POST VM/migrate target=pve2 => 500 can't migrate running VM without --online
		PUT VM/config ide2=local:iso/fleet-nixos-installer.iso,media=cdrom => 200 OK
		POST VM/migrate target=pve2 online=1 with-local-disks=1 => task: migration aborted
		PUT VM/config revert=ide2,boot cores=4 => 200 OK
		POST VM/migrate target=pve2 online=1 with-local-disks=1 => task: OK
		GET /nodes/pve2/qemu/100/pending => {"key":"cores","pending":4,"value":2}
		GET /nodes/pve2/storage/local-zfs/content/vm-100-disk-0 => "format":"raw"`},
	"a dead node's guests stay listed": {
		func(s *pvesim.Server) { s.SetNodeDown("pve1", true) }, `
		GET VM/config => 595 No route to host
		GET /cluster/resources type=vm => "status":"running"
		GET /nodes => "status":"offline","type":"node"},{"cpu":0,"disk":0,"id":"node/pve2"`},
	"a silent agent": {
		func(s *pvesim.Server) { s.SetAgent("old", pvesim.Agent{Silent: true}) }, `
		POST VM/agent/ping => 500 QEMU guest agent is not running
		PUT VM/config name=new => 200 OK
		POST VM/agent/ping => 200 OK`},
	"a pool's rights reach its members": {
		func(s *pvesim.Server) {
			s.AddPool("fleet")
			s.SetToken(s.Token(), pvesim.ACL{"/pool/fleet": s.Privileges()})
		}, `
		POST /nodes/pve1/qemu vmid=200 => 403 Permission check failed
		POST /nodes/pve1/qemu vmid=200 pool=fleet scsi0=ceph:1 => (/storage/ceph, Datastore.AllocateSpace)
		POST /nodes/pve1/qemu vmid=200 pool=fleet net0=virtio,bridge=vmbr0,tag=7 => (/sdn/zones/localnetwork/vmbr0/7, SDN.Use)
		POST /nodes/pve1/qemu vmid=200 pool=fleet cores=2 tags=a => task: OK
		GET /access/permissions path=/vms/200 => "VM.Audit":0`},
	"faults strike before or after the effect, so many times": {
		func(s *pvesim.Server) {
			s.Inject(pvesim.Fault{Method: "PUT", Path: "/config", Status: 596, Message: "Connection timed out"})
			s.Inject(pvesim.Fault{Method: "PUT", Path: "/{vmid}/config", When: pvesim.After, Drop: true})
			s.Inject(pvesim.Fault{Path: "/version", Skip: 1, Times: 2})
		}, `
		PUT VM/config tags=first => 596 Connection timed out
		GET VM/config => !first
		PUT VM/config tags=second => EOF
		GET VM/config => second
		GET /version => 200 OK
		GET /version => 500 simulated fault
		GET /version => 500 simulated fault
		GET /version => 200 OK`},
}

func TestStories(t *testing.T) {
	t.Parallel()
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := connect(t, pvesim.Options{})
			c.sim.AddVM(100, "old")
			if story.setUp != nil {
				story.setUp(c.sim)
			}
			c.play(story.script)
		})
	}
}
