package gateway

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/pvesim"
)

// standing is a server on which every guest runs and has the same disks, and which takes any write.
func standing(t *testing.T) *rig {
	t.Helper()
	r := served(t, Options{}, nil, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"data": {"status": "running",
			"scsi0": "fast:vm-100-disk-0,size=20G", "scsi1": "file=fast:vm-100-disk-1,size=1T", "sata0": "/dev/sdb",
			"ide2": "fast:vm-100-disk-5,size=1G", "ide3": "local:iso/a.iso,media=cdrom", "ide0": "fast:vm-100-cloudinit",
			"efidisk0": "fast:vm-100-disk-2,size=4M", "tpmstate0": "fast:vm-100-disk-3", "unused0": "fast:vm-100-disk-4",
			"rootfs": "fast:subvol-100-disk-0,size=8G", "mp0": "fast:subvol-100-disk-1,mp=/srv,size=8G"}}`))
	})
	r.BeginApply()
	return r
}

func TestEachWriteNeedsItsOwnPermit(t *testing.T) {
	t.Parallel()
	const vm, ct, ha = "/nodes/pve1/qemu/100", "/nodes/pve1/lxc/100", "/cluster/ha/resources"
	permits := map[string]Permit{
		"start": {Start: true}, "stop": {Stop: true}, "reboot": {Reboot: true}, "destroy": {Destroy: true},
		"migrate": {MigrateTo: "pve2"}, "scsi1": {Loses: []string{"scsi1"}}, "mp0": {Loses: []string{"mp0"}},
		"efidisk0": {Loses: []string{"efidisk0"}}, "create": {Create: true}, "nothing": {},
	}
	const free, never = "", "never"
	for line, needs := range map[string]string{
		"POST " + vm + "/status/shutdown":                                    "stop",
		"POST " + ct + "/status/stop":                                        "stop",
		"POST " + vm + "/status/suspend":                                     "stop",
		"POST " + vm + "/agent/shutdown":                                     "stop",
		"POST " + vm + "/agent command=suspend-ram":                          "stop",
		"POST /nodes//pve1/qemu/0100/%73tatus/stop/":                         "stop",
		"POST " + vm + "/status/reboot":                                      "reboot",
		"POST " + vm + "/status/reset":                                       "reboot",
		"POST " + vm + "/status/start":                                       free, // it runs already
		"POST /nodes/pve1/qemu/101/status/reboot":                            never,
		"DELETE " + vm + "?purge=1":                                          "destroy",
		"DELETE " + ct + "/":                                                 "destroy",
		"POST /nodes/pve1/qemu vmid=100&archive=a&force=1":                   "destroy",
		"POST /nodes/pve1/qemu vmid=105":                                     free,
		"POST " + vm + "/clone newid=106":                                    free,
		"POST " + vm + "/migrate target=pve2":                                "migrate",
		"POST " + vm + "/migrate?target=pve3":                                never,
		"POST " + ct + "/migrate target=pve2&restart=1":                      never,
		"POST " + vm + "/remote_migrate":                                     never,
		"POST " + ha + "/vm%3A100/migrate node=pve2":                         "migrate",
		"POST " + ha + "/vm:100/relocate node=pve2":                          never,
		"PUT " + ha + "/vm:100 state=stopped":                                "stop",
		"POST " + ha + " sid=100&state=disabled":                             "stop",
		"POST " + ha + " sid=ct:100":                                         "start",
		"PUT " + ha + "/vm:100 comment=a":                                    free,
		"DELETE " + ha + "/vm:100":                                           free,
		"POST /nodes/pve1/stopall":                                           never,
		"POST /nodes/pve1/status command=reboot":                             never,
		"POST /cluster/bulk-action/guest/shutdown":                           never,
		"POST " + vm + "/snapshot/old/rollback":                              never,
		"POST " + vm + "/snapshot snapname=new":                              free,
		"PUT " + vm + "/config cores=2&net0=virtio":                          free,
		"PUT " + vm + "/config delete=net1,scsi1":                            "scsi1",
		"PUT " + vm + "/config delete=net1&delete=scsi1":                     "scsi1",
		"PUT " + vm + "/config delete=net1%3Bscsi1":                          "scsi1",
		"PUT " + vm + "/config delete=net1;scsi1":                            never, // Proxmox may split a form there
		"PUT " + vm + "/config?delete=scsi1":                                 "scsi1",
		"PUT " + vm + "/config delete=scsi0,scsi1":                           never,
		"PUT " + vm + "/config delete=sata0":                                 never,
		"PUT " + vm + "/config delete=tpmstate0":                             never,
		"PUT " + vm + "/config delete=unused0":                               never,
		"PUT " + vm + "/config delete=ide3,ide0,scsi5":                       free,
		"PUT " + vm + "/config delete=scsi1&force=1":                         never, // a detached volume is kept
		"PUT " + vm + "/config delete=net1,ide0&force=1":                     free,
		"PUT " + vm + "/unlink idlist=scsi1&force=1":                         never,
		"PUT " + vm + "/unlink idlist=scsi1":                                 "scsi1",
		"POST " + vm + "/config scsi1=fast:10":                               "scsi1",
		"PUT " + vm + "/config scsi1=none,media%3Dcdrom":                     "scsi1",
		"PUT " + vm + "/config scsi1=fast:vm-100-disk-0":                     "scsi1",
		"PUT " + vm + "/config cdrom=local:iso/b.iso":                        never,
		"PUT " + vm + "/config efidisk0=fast:1":                              "efidisk0",
		"PUT " + vm + "/config scsi1=fast:vm-100-disk-1":                     free,
		"PUT " + vm + "/config scsi0=ssd%3D1,file%3Dfast:vm-100-disk-0":      free,
		"PUT " + vm + "/config scsi5=fast:10&ide3=none":                      free,
		"PUT " + ct + "/config mp0=fast:8,mp%3D/srv":                         "mp0",
		"PUT " + ct + "/config rootfs=fast:8":                                never,
		"PUT " + ct + "/config rootfs=volume%3Dfast:subvol-100-disk-0":       free,
		"PUT " + vm + "/resize disk=scsi1&size=1023G":                        never,
		"PUT " + vm + "/resize disk=scsi0&size=21474836480":                  free,
		"PUT " + vm + "/resize disk=scsi0&size=%2B1G":                        free,
		"POST " + vm + "/move_disk disk=scsi1&storage=slow&delete=1":         free,
		"POST " + vm + "/move_disk disk=scsi1&target-vmid=101":               "scsi1",
		"POST " + ct + "/move_volume volume=mp0&target-vmid=101":             "mp0",
		"DELETE /nodes/pve1/storage/fast/content/fast:vm-100-disk-1":         "destroy",
		"DELETE /nodes/pve1/storage/dir/content/dir:100%2Fvm-100-disk-1.raw": "destroy",
		"DELETE /nodes/pve1/storage/fast/content/base-9-disk-0/vm-7-disk-0":  never,
		"DELETE /nodes/pve1/storage/fast/content/fast:vm-100-cloudinit":      free,
		"DELETE /nodes/pve1/storage/local/content/local:iso/vm-100-a.iso":    free,
		"PUT " + vm + "/firewall/options enable=1":                           free,
		"POST /pools poolid=a":                                               free,
	} {
		r := standing(t)
		for name, permit := range permits {
			permit.Endpoint, permit.VMID = r.server, 100
			pass := r.Open(permit)
			got := r.call(line)
			err := pass.Close(nil)
			if want := needs == free || needs == name; strings.HasPrefix(got, "200") != want || (err == nil) != want {
				t.Errorf("%s, with a permit for %s: %s, %v", line, name, got, err)
			}
		}
		r.Close()
	}
}

func TestParametersInJSONAreJudgedToo(t *testing.T) {
	t.Parallel()
	r := standing(t)
	header := http.Header{
		"Authorization": {"PVEAPIToken=" + r.given.GetAttr("api_token").AsString()}, "Content-Type": {"application/json"},
	}
	r.want(r.callWith(`PUT /nodes/pve1/qemu/100/config {"cores": 2}`, header), "200")
	r.want(r.callWith(`PUT /nodes/pve1/qemu/100/config {"delete": "scsi1"}`, header), "403", "remove the disk scsi1")
	r.want(r.callWith(`PUT /nodes/pve1/qemu/100/config {"delete": `, header), "403", "can't be read")
}

func TestAPermitIsForOneServerAndOneStep(t *testing.T) {
	t.Parallel()
	r := standing(t)
	const reboot = "POST /nodes/pve1/qemu/100/status/reboot"
	r.Open(Permit{Endpoint: "https://other.invalid", VMID: 100, Reboot: true})
	r.Open(Permit{Endpoint: r.server})
	r.want(r.call(reboot), "403")
	pass := r.Open(Permit{Endpoint: r.server, VMID: 100, Reboot: true})
	r.want(r.call(reboot), "200")
	if seen := r.Seen(r.server, 100); !seen.WentDown || seen.LeftOff || pass.Close(nil) != nil {
		t.Errorf("saw %+v", seen)
	}
	r.want(r.call(reboot), "403")
	r.want(fmt.Sprint(r.Unclaimed(nil)), "tried to reboot VMID 100")
}

func TestABlockGoesToTheStepThatReportsIt(t *testing.T) {
	t.Parallel()
	r := standing(t)
	innocent, guilty := r.Open(Permit{Endpoint: r.server}), r.Open(Permit{Endpoint: r.server})
	failure := errors.New("the provider's words: " + r.call("PUT /nodes/pve1/qemu/100/config delete=scsi1&cipassword=hunter2"))
	if err := innocent.Close(nil); err != nil {
		t.Errorf("it went to the wrong step: %v", err)
	}
	text := fmt.Sprint(guilty.Close(failure))
	if !strings.HasPrefix(text, "Unplanned write") || strings.Contains(text, "words") || strings.Contains(text, "hunter2") {
		t.Errorf("got %s", text)
	}
	if err := r.Unclaimed(nil); err != nil {
		t.Errorf("it was told twice: %v", err)
	}
}

func TestACreateMayDoAnythingButOnlyToWhatItMade(t *testing.T) {
	t.Parallel()
	r, sim := simulated(t)
	sim.AddVM(100, "theirs")
	r.BeginApply()
	r.Open(Permit{Endpoint: r.server, Create: true})
	r.want(r.call("POST /nodes/pve1/qemu vmid=100"), "already exists")
	r.want(r.call("POST /nodes/pve1/qemu/100/status/stop"), "403")
	r.want(r.call("POST /nodes/pve1/qemu vmid=101&scsi0=local-zfs:1"), "200")
	sim.WaitIdle()
	r.want(r.call("PUT /nodes/pve1/qemu/101/config scsi0=local-zfs:2"), "200")
	r.want(r.call("POST /nodes/pve1/qemu/101/status/start"), "200")
}

func TestACreateMayNotHarmWhatAnotherHasMade(t *testing.T) {
	t.Parallel()
	r := standing(t)
	r.Born(r.server, 100)
	r.Born(r.server, 101)
	r.Open(Permit{Endpoint: r.server, Create: true}).Follow(101, func(error) {})
	r.want(r.call("DELETE /nodes/pve1/qemu/100"), "403")
	r.want(r.call("DELETE /nodes/pve1/qemu/101"), "200")
}

func TestAGuestThatIsOff(t *testing.T) {
	t.Parallel()
	r, sim := simulated(t)
	sim.AddVM(100, "web")
	sim.SetRunning(100, false)
	r.BeginApply()
	const status = "POST /nodes/pve1/qemu/100/status/"
	r.want(r.call(status+"start"), "403")
	r.want(r.call(status+"stop"), "200")
	r.Open(Permit{Endpoint: r.server, VMID: 100, Off: true, Start: true})
	sim.WaitIdle()
	sim.SetRunning(100, true) // by someone else, since the plan
	r.want(r.call(status+"reboot"), "403")
	sim.SetRunning(100, false)
	r.want(r.call(status+"start"), "200")
	sim.WaitIdle()
	r.want(r.call(status+"reboot"), "200")
}

func TestAWriteThatCannotBeJudgedIsNotSent(t *testing.T) {
	t.Parallel()
	r, sim := simulated(t)
	sim.AddVM(100, "web")
	r.BeginApply()
	sim.Inject(pvesim.Fault{Method: "GET", Path: "/config", Status: 403, Message: "no", Times: pvesim.Always})
	if r.want(r.call("PUT /nodes/pve1/qemu/100/config delete=scsi0"), "424", "not sent"); len(sim.Writes()) > 0 {
		t.Errorf("it was sent: %v", sim.Writes())
	}
}

func TestOurOwnCallsAreJudgedAlike(t *testing.T) {
	t.Parallel()
	r, sim := simulated(t)
	vm := api.Ref{Node: "pve1", VMID: sim.AddVM(100, "web")}
	if err := r.own().SetConfig(t.Context(), vm, url.Values{"cores": {"2"}}); !api.IsDenied(err) {
		t.Errorf("a write before the apply: %v", err)
	}
	r.BeginApply()
	if _, err := r.own().Reboot(t.Context(), vm, 0); !api.IsDenied(err) || len(sim.Writes()) > 0 {
		t.Errorf("a reboot with no permit: %v, %v", err, sim.Writes())
	}
	r.want(fmt.Sprint(r.Unclaimed(nil)), "fleet.vms tried to write", "fleet.vms tried to reboot")
}
