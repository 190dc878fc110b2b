package semaphore

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// tarball packs a collection of this name and version, with one more file.
func tarball(t *testing.T, name, version, file string) string {
	t.Helper()
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	archive := tar.NewWriter(zipped)
	manifest := jsonText(object{"collection_info": object{"namespace": "fleet", "name": name, "version": version}})
	if err := errors.Join(archive.AddFS(fstest.MapFS{"MANIFEST.json": {Data: []byte(manifest)}, file: {}}), archive.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	return write(t, filepath.Join(t.TempDir(), "download.tgz"), data.String())
}

func TestInitAndUpgrade(t *testing.T) {
	repo := t.TempDir()
	requirements := write(t, filepath.Join(repo, "plays/collections/requirements.yml"),
		"# Ours.\ncollections:\n  - community.general # for sops\n  - name: git+https://git.example.com/fleet.vms.git,main\nroles:\n  - some.role\n")
	initWith := func(tarball string, force bool, want ...Written) {
		t.Helper()
		written, err := Init(InitOptions{Dir: repo, PlaybookDir: "plays/", Tarball: tarball, Force: force})
		if err != nil || slices.ContainsFunc(want, func(w Written) bool { return !slices.Contains(written, w) }) {
			t.Fatalf("got %v, %v; want %v", written, err, want)
		}
	}
	release := tarball(t, "vms", "1.2.3", "libexec/fleet-vms-linux-amd64")
	initWith(release, false, Written{"plays/collections/fleet-vms-1.2.3.tar.gz", "written"})
	initWith(release, false, Written{"plays/collections/requirements.yml", "unchanged"})
	f, _ := Load(filepath.Join(repo, FileName))
	for _, template := range templates {
		read(t, filepath.Join(repo, template.playbook(f)))
	}

	// Semaphore installs again only if the requirements change.
	initWith(tarball(t, "vms", "1.2.3", "libexec/rebuilt"), false, Written{"plays/collections/requirements.yml", "written"})

	write(t, filepath.Join(repo, FileName), "edited")
	write(t, filepath.Join(repo, "plays/vms-plan.yml"), "edited")
	const url = "https://example.com/fleet-vms-2.0.0.tar.gz"
	initWith(url, false, Written{FileName, "kept"}, Written{"plays/vms-plan.yml", "kept"})
	initWith(url, true, Written{FileName, "kept"}, Written{"plays/vms-plan.yml", "written"})
	want := "---\n# Ours.\ncollections:\n  - community.general # for sops\n  # fleet.vms\n  - name: " + url + "\n    type: url\nroles:\n  - some.role\n"
	if got := read(t, requirements); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestInitTakesOnlyARelease(t *testing.T) {
	for source, want := range map[string]string{
		tarball(t, "vms", "1.0.0", "go.mod"):                   "has no binary",
		tarball(t, "other", "1.0.0", "libexec/x"):              "does not hold the collection",
		tarball(t, "vms", "1/../../x", "libexec/x"):            "does not hold the collection",
		"testdata/version-1.yml":                               "invalid header",
		"missing.tar.gz":                                       "no such file",
		"https://example.com/fleet.vms.git":                    "end in fleet-vms-VERSION.tar.gz",
		"https://u:hunter2@example.com/fleet-vms-1.0.0.tar.gz": "hold no login",
	} {
		repo := t.TempDir()
		_, err := Init(InitOptions{Dir: repo, Tarball: source})
		if left, _ := os.ReadDir(repo); err == nil || !strings.Contains(err.Error(), want) || len(left) > 0 {
			t.Errorf("%s: got %v and %v, want %q", source, err, left, want)
		}
	}
}
