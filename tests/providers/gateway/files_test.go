package gateway

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const (
	upload = `
resource "proxmox_virtual_environment_file" "disc" {
  node_name    = "pve1"
  datastore_id = "local"
  content_type = "iso"
  source_file { path = %q }
}
`
	downloadAndVM = `
resource "proxmox_virtual_environment_download_file" "image" {
  node_name    = proxmox_virtual_environment_file.disc.node_name
  datastore_id = "local"
  content_type = "iso"
  url          = "https://images.invalid/cloud.img"
}
resource "proxmox_virtual_environment_vm" "web" {
  name      = "web"
  node_name = "pve1"
  vm_id     = 7100
  cdrom { file_id = proxmox_virtual_environment_download_file.image.id }
}
`
)

// sparseISO returns a file that takes no room on disk, and its SHA-256.
func sparseISO(t *testing.T, size int64) (path, sum string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "disc.iso")
	iso, err := os.Create(path)
	must(t, err)
	defer iso.Close()
	for _, at := range []int64{0, size / 2, size - 4} {
		_, err = iso.WriteAt([]byte("mark"), at)
		must(t, err)
	}
	hash := sha256.New()
	_, err = io.Copy(hash, iso)
	must(t, err)
	return path, hex.EncodeToString(hash.Sum(nil))
}

func TestALargeUploadIsStreamed(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("a process's peak memory is read from /proc")
	}
	size := int64(200 << 20)
	if testkit.Whole() {
		size = 4<<30 + 1<<20 // more than 32 bits can count
	}
	path, sum := sparseISO(t, size)
	f := newFleet(t, byToken, fmt.Sprintf(upload, path))

	// The provider lists the store both before the upload and after it.
	var before, after atomic.Int64
	started := make(chan struct{})
	var run *testkit.Process
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if strings.HasSuffix(r.Path, "/content") {
			<-started
			after.Store(int64(testkit.PeakKB(testkit.Worker(run.PID()))))
			before.CompareAndSwap(0, after.Load())
		}
	}})
	// Since the provider knows no fingerprints, this upload can only get there through us.
	f.Servers["pve"]["insecure"] = false
	certificate, _ := pem.Decode(f.Sim.CertificatePEM())
	run = f.StartApply("--all", "--fingerprint", fmt.Sprintf("%s=% X", f.Sim.Endpoint(), sha256.Sum256(certificate.Bytes)))
	close(started)
	run.Wait().OK()

	if got := file(t, f, "local:iso/disc.iso"); got.Size != size || got.SHA256 != sum {
		t.Errorf("Proxmox got %+v, want %d bytes with the SHA-256 %s", got, size, sum)
	}
	t.Logf("our peak memory went from %d to %d kB over %d MB", before.Load(), after.Load(), size>>20)
	if before.Load() == 0 || after.Load()-before.Load() > 30_000 {
		t.Error("want it to grow by 30 MB at most")
	}
}

func TestARefusedUploadTellsWhy(t *testing.T) {
	t.Parallel()
	path, _ := sparseISO(t, 1<<20)
	f := newFleet(t, byToken, fmt.Sprintf(upload, path))
	f.Sim.SetToken(f.Sim.Token(), pvesim.ACL{"/": f.Sim.Privileges("Datastore.AllocateTemplate")})
	if o := f.Apply("--all"); o.Code == 0 || !strings.Contains(o.Stdout, "Datastore.AllocateTemplate") {
		t.Errorf("want the missing privilege from %v", o)
	}
}

func TestTheStateIsWhatTofuWouldStore(t *testing.T) {
	t.Parallel()
	path, sum := sparseISO(t, 1<<20)
	stored := func(apply func(*testkit.Fleet)) any {
		f := newFleet(t, byToken, fmt.Sprintf(upload, path), downloadAndVM)
		apply(f)
		if got := file(t, f, "local:iso/disc.iso"); got.SHA256 != sum {
			t.Errorf("Proxmox got %+v, want the SHA-256 %s", got, sum)
		}
		file(t, f, "local:iso/cloud.img")
		text := f.Tofu(testkit.TofuVersions[0]).Run("state", "pull").OK().Stdout
		if listener := regexp.MustCompile(`(127\.0\.0\.1|localhost|\[::1\]):\d+`).FindString(text); listener != "" {
			t.Errorf("the state holds %s", listener)
		}
		var state struct{ Resources []any }
		must(t, json.Unmarshal([]byte(text), &state))
		if len(state.Resources) != 3 {
			t.Errorf("the state has %d resources, want 3", len(state.Resources))
		}
		return state
	}
	tofus := stored(func(f *testkit.Fleet) { f.Tofu(testkit.TofuVersions[0]).Apply() })
	ours := stored(func(f *testkit.Fleet) { f.Apply("--all").OK() })
	if diff := cmp.Diff(tofus, ours); diff != "" {
		t.Errorf("the state (-tofu +ours):\n%s", diff)
	}
}
