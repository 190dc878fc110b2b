package records_test

import "testing"

func TestAHalfRebuiltVMIsFinished(t *testing.T) {
	f := open(t, "format-2-rebuild")
	was := f.Disks("a")
	wantWords(t, f.Apply("a"), "VM is half rebuilt", "the-release")
	f.Apply(rebuildA...).OK()
	if now := f.Disks("a"); len(now) != 2 || now["scsi0"] != was["scsi0"] || now["scsi1"] != was["scsi1"] {
		t.Errorf("a had the data %v, and has %v", was, now)
	}
	wantPower(t, f, "a", "start")
	wantFinished(t, f, "a")
}

func TestAKeptDiskLeavesItsHolder(t *testing.T) {
	f := open(t, "format-2-carry")
	kept := f.Disks("fleet-vms-disks-of-100")["scsi1"]
	f.Apply("a", "--allow=a:replace").OK()
	if now := f.Disks("a"); kept == 0 || now["scsi1"] != kept || f.Guest("a").VMID != 200 {
		t.Errorf("a was to keep the data %d, and has %v", kept, now)
	}
	f.NoStrayVolumes()
	wantFinished(t, f, "a")
}

func TestAnOpenRevertIsFinished(t *testing.T) {
	f := open(t, "format-2-revert")
	wantWords(t, f.Apply("a"), "Change was reverted")
	if g := f.Guest("a"); !g.Running || g.Config["cores"] != "2" {
		t.Errorf("got %+v", g)
	}
	f.Apply("a").OK()
	wantFinished(t, f, "a")
}
