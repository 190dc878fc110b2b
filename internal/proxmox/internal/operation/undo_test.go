package operation

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/proxmox/internal/api"
)

func TestWayBack(t *testing.T) {
	const (
		disk1 = "zfs:vm-100-disk-1,size=5G"
		disk2 = "zfs:vm-100-disk-2,size=5G"
	)
	type writes = map[string]string
	for name, c := range map[string]struct {
		was, now api.Config
		sent     string
		bare     bool
		want     writes
		loses    []string
		stays    string
	}{
		"changed, added and deleted": {
			was: api.Config{"cores": "2", "nameserver": "192.0.2.53"}, sent: "cores=4&numa=1&delete=nameserver",
			now:  api.Config{"cores": "4", "numa": "1"},
			want: writes{"cores": "2", "numa": "", "nameserver": "192.0.2.53"},
		},
		"never written": {was: api.Config{"cores": "2"}, sent: "cores=4", now: api.Config{"cores": "2"}},
		"sent as it was, and then changed by another": {
			was: api.Config{"cores": "2"}, sent: "cores=2", now: api.Config{"cores": "8"},
		},
		"changed again by another": {
			was: api.Config{"cores": "2"}, sent: "cores=4", now: api.Config{"cores": "8"},
			stays: "cores, which someone",
		},
		"in Proxmox's spelling": {
			was:  api.Config{"tags": "a", "net0": "virtio=02:00:00:00:00:01"},
			sent: "tags=B%3Ba&net0=model=virtio,mtu=1400,macaddr=02:00:00:00:00:01",
			now:  api.Config{"tags": "a;b", "net0": "virtio=02:00:00:00:00:01,mtu=1400"},
			want: writes{"tags": "a", "net0": "virtio=02:00:00:00:00:01"},
		},
		"a card to which another has added": {
			was: api.Config{"net0": "virtio=02:00:00:00:00:01"}, sent: "net0=virtio=02:00:00:00:00:01,mtu=1400",
			now: api.Config{"net0": "virtio=02:00:00:00:00:01,mtu=1400,firewall=1"}, stays: "net0, which someone",
		},
		"the options of a disk that has moved and grown": {
			was: api.Config{"scsi1": disk1}, sent: "scsi1=file=zfs:vm-100-disk-1,cache=unsafe",
			now:   api.Config{"scsi1": "nfs:100/vm-100-disk-0.raw,cache=unsafe,size=9G"},
			want:  writes{"scsi1": "nfs:100/vm-100-disk-0.raw,size=9G"},
			stays: "grown to 9G; scsi1, which has moved to nfs",
		},
		"detached": {
			was: api.Config{"scsi1": disk1}, sent: "delete=scsi1", now: api.Config{"unused0": "zfs:vm-100-disk-1"},
			want: writes{"scsi1": disk1},
		},
		"detached and erased": {was: api.Config{"scsi1": disk1}, sent: "delete=scsi1", stays: "is erased"},
		"detached, and attached elsewhere by another": {
			was: api.Config{"scsi1": disk1}, sent: "delete=scsi1", now: api.Config{"scsi5": disk1},
			stays: "in use elsewhere",
		},
		"detached, and its slot taken by another": {
			was: api.Config{"scsi1": disk1}, sent: "delete=scsi1",
			now: api.Config{"scsi1": disk2, "unused0": "zfs:vm-100-disk-1"}, stays: "scsi1, which someone",
		},
		"at another interface": {
			was: api.Config{"scsi1": disk1}, sent: "delete=scsi1&sata0=zfs:vm-100-disk-1",
			now:  api.Config{"sata0": disk1},
			want: writes{"scsi1": disk1, "sata0": ""}, loses: []string{"sata0"},
		},
		"detached, and another guest's": {
			was: api.Config{"scsi1": "zfs:vm-200-disk-0,size=5G"}, sent: "delete=scsi1", stays: "not the guest's own",
		},
		"detached and erased, and its name given to a new disk": {
			was: api.Config{"scsi1": disk1}, sent: "delete=scsi1&scsi2=zfs:5", now: api.Config{"scsi2": disk1},
			stays: "is erased",
		},
		"displaced by a cloud-init drive": {
			was: api.Config{"ide2": disk1}, sent: "ide2=zfs:cloudinit",
			now:   api.Config{"ide2": "zfs:vm-100-cloudinit,media=cdrom", "unused0": "zfs:vm-100-disk-1"},
			stays: "the detach of zfs:vm-100-disk-1",
		},
		"added": {sent: "scsi2=zfs:5", now: api.Config{"scsi2": disk2}, stays: "added disk scsi2"},
		"added, and in the way": {
			sent: "scsi2=zfs:5", now: api.Config{"scsi2": disk2}, bare: true,
			want: writes{"scsi2": ""}, loses: []string{"scsi2"},
		},
		"a new cloud-init drive, which a delete would erase": {
			sent: "ide2=zfs:cloudinit", now: api.Config{"ide2": "zfs:vm-100-cloudinit,media=cdrom"}, bare: true,
			stays: "cloud-init drive ide2",
		},
		"a password": {sent: "cipassword=hunter2", now: api.Config{"cipassword": "**********"}},
	} {
		t.Run(name, func(t *testing.T) {
			form, err := url.ParseQuery(c.sent)
			if err != nil {
				t.Fatal(err)
			}
			recorded := NewUndo("pve1", c.was)
			recorded.Expect(c.was, form)
			text, err := json.Marshal(recorded)
			var u Undo
			if err != nil || json.Unmarshal(text, &u) != nil || strings.Contains(string(text), "hunter2") {
				t.Fatalf("the record is %s (%v)", text, err)
			}
			way := u.WayBack(api.Ref{Node: "pve1", VMID: 100}, c.now, c.bare)
			stays := strings.Join(way.Stays, "; ")
			if !maps.Equal(way.Writes, c.want) || !slices.Equal(way.Loses, c.loses) ||
				!strings.Contains(stays, c.stays) || c.stays == "" && stays != "" {
				t.Errorf("got %+v", way)
			}
		})
	}
}

func TestTheWayBackLeadsPastOurOwnWritesAlone(t *testing.T) {
	u := NewUndo("pve1", nil)
	u.Expect(api.Config{"cores": "2", "memory": "1024"}, url.Values{"cores": {"4"}, "memory": {"2048"}})
	u.Expect(api.Config{"cores": "4", "memory": "3000"}, url.Values{"cores": {"6"}, "memory": {"4096"}})
	way := u.WayBack(api.Ref{Node: "pve2"}, api.Config{"cores": "6", "memory": "4096"}, false)
	if want := map[string]string{"cores": "2", "memory": "3000"}; !maps.Equal(way.Writes, want) ||
		!slices.Equal(way.Stays, []string{"its migration to pve2"}) {
		t.Errorf("got %+v", way)
	}
}

func TestTheStaleCopyOfAMovedDiskIsNotAttached(t *testing.T) {
	const stale, moved = "zfs:vm-100-disk-1", "nfs:100/vm-100-disk-0.raw"
	u := NewUndo("pve1", nil)
	u.Expect(api.Config{"scsi1": stale + ",size=5G"}, url.Values{"scsi1": {stale + ",ssd=1"}})
	u.Expect(api.Config{"scsi1": moved + ",size=5G,ssd=1", "unused0": stale}, url.Values{"delete": {"scsi1"}})
	way := u.WayBack(api.Ref{Node: "pve1"}, api.Config{"unused0": stale, "unused1": moved}, false)
	if way.Writes["scsi1"] != moved+",size=5G" {
		t.Errorf("got %+v", way)
	}
}

func TestANewDiskWithAnErasedOnesNameStaysWhereItIs(t *testing.T) {
	const disk = "zfs:vm-100-disk-1,size=5G"
	for _, slot := range []string{"scsi1", "scsi2"} {
		u := NewUndo("pve1", nil)
		u.Expect(api.Config{"scsi1": disk + ",ssd=1"}, url.Values{"delete": {"scsi1"}})
		add, now := url.Values{slot: {"zfs:5"}}, api.Config{slot: disk}
		u.Expect(nil, add)
		u.Confirm(nil, now, add)
		way := u.WayBack(api.Ref{Node: "pve1"}, now, false)
		if len(way.Writes) > 0 || !strings.Contains(strings.Join(way.Stays, "; "), "disk-1 is erased") {
			t.Errorf("at %s: got %+v", slot, way)
		}
	}
}
