package lifecycle

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/api"
)

func vmWith(names []string) cty.Value {
	var disks []cty.Value
	for _, name := range names {
		disks = append(disks, cty.ObjectVal(attributes{"interface": cty.StringVal(name)}))
	}
	return cty.ObjectVal(attributes{"disk": cty.ListVal(disks)})
}

func TestNoDiskFacesAnother(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func() []string {
		names := []string{"scsi0", "scsi1", "scsi2", "scsi3", "scsi10", "virtio0"}
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		return names[:1+random.IntN(len(names))]
	}
	sorted := func(names []string) []string { return slices.Sorted(slices.Values(names)) }
	for range 500 {
		was, want := some(), some()
		prior, planned := aligned(vmWith(was), vmWith(want))
		left, right := interfaces(prior), interfaces(planned)
		n := min(len(left), len(right))
		switch {
		case !slices.Equal(left[:n], right[:n]):
			t.Fatalf("%v -> %v pairs %v with %v", was, want, left, right)
		case !slices.Equal(sorted(right), sorted(want)):
			t.Fatalf("%v -> %v plans %v", was, want, right)
		case slices.Equal(left, right) != slices.Equal(sorted(was), sorted(want)):
			t.Fatalf("%v -> %v is sent as %v -> %v, which hides or invents a change", was, want, left, right)
		}
	}
}

func TestAForcingPathFollowsItsDisk(t *testing.T) {
	disk := func(i int) cty.Path { return cty.GetAttrPath("disk").IndexInt(i).GetAttr("file_id") }
	got := renumbered([]cty.Path{disk(1), cty.GetAttrPath("vm_id")}, []string{"scsi1", "scsi0"}, []string{"scsi0", "scsi1"})
	if want := []cty.Path{disk(0), cty.GetAttrPath("vm_id")}; !slices.EqualFunc(got, want, cty.Path.Equals) {
		t.Errorf("got %#v", got)
	}
}

func TestAttached(t *testing.T) {
	got := attached(api.Config{
		"scsi0": "zfs:vm-1-disk-0,size=20G", "virtio3": "file=/dev/sdb", "scsihw": "virtio-scsi-single", "unused0": "zfs:vm-1-disk-9",
		"ide0": "zfs:vm-1-cloudinit", "ide2": "local:iso/a.iso,media=cdrom", "sata1": "none",
	})
	if want := []string{"scsi0", "virtio3"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
