package release

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const galaxyLimit = 20_000_000

func galaxyTarball(t *testing.T) string {
	return filepath.Join(release(t), "galaxy", "fleet-vms-"+version()+".tar.gz")
}

func members(tarball string) map[string]*tar.Header {
	file := must(os.Open(tarball))
	defer file.Close()
	archive := tar.NewReader(must(gzip.NewReader(file)))
	all := map[string]*tar.Header{}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		all[path.Clean(must(header, err).Name)] = header
	}
}

// Besides the size, these are the rules of galaxy-importer that depend on the tarball's files.
func TestGalaxyTakesItsTarball(t *testing.T) {
	tarball := galaxyTarball(t)
	if size := must(os.Stat(tarball)).Size(); size > galaxyLimit {
		t.Errorf("it has %d bytes, and Galaxy takes %d", size, galaxyLimit)
	}
	sums := string(must(os.ReadFile(filepath.Join(filepath.Dir(tarball), "SHA256SUMS"))))
	if sums != digest(tarball)+"  "+filepath.Base(tarball)+"\n" {
		t.Errorf("its SHA256SUMS is:\n%s", sums)
	}
	files := members(tarball)
	needed := []string{"MANIFEST.json", "FILES.json", "README.md", "meta/runtime.yml"}
	var binaries []string
	for name, header := range files {
		switch {
		case header.Linkname != "" && !filepath.IsLocal(path.Join(path.Dir(name), header.Linkname)):
			t.Errorf("%s links to %s", name, header.Linkname)
		case path.Dir(name) == "roles":
			needed = append(needed, name+"/README.md")
		case path.Dir(name) == "libexec":
			binaries = append(binaries, path.Base(name))
		}
	}
	for _, name := range needed {
		if files[name] == nil {
			t.Errorf("it has no %s", name)
		}
	}
	slices.Sort(binaries)
	if !slices.Equal(binaries, []string{"fleet-vms-linux-amd64", "fleet-vms-sim-linux-amd64"}) {
		t.Errorf("its binaries are %v", binaries)
	}
}

func TestGalaxysTarballOnAnotherPlatform(t *testing.T) {
	dir := t.TempDir()
	run(t, dir, "tar", "-xzf", galaxyTarball(t))
	bin := t.TempDir()
	must(0, os.WriteFile(filepath.Join(bin, "uname"), []byte("#!/bin/sh\necho Darwin arm64\n"), 0o700))
	must(0, os.Symlink(filepath.Join(dir, "scripts", "fleet-vms"), filepath.Join(bin, "fleet-vms")))
	python := strings.TrimSpace(run(t, dir, "python3", "-c", "import sys; print(sys.executable)")) // and not a shim
	must(0, os.Symlink(python, filepath.Join(bin, "python3")))
	link(bin, "readlink", "sed", "tr")
	command := func(env ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "fleet-vms"), "--version")
		cmd.Env = append([]string{"PATH=" + bin, "HOME=" + dir}, env...)
		return cmd
	}

	out, err := command().CombinedOutput()
	for _, want := range []string{"no binary for darwin-arm64", "--force dist/fleet-vms-" + version() + ".tar.gz"} {
		if err == nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "Traceback") {
			t.Errorf("with no Go, want a failure with %q, got %v:\n%s", want, err, out)
		}
	}

	want := "fleet-vms " + version() + "\n"
	if got := output(t, command("FLEET_VMS_BINARY="+filepath.Join(release(t), "fleet-vms-"+platform))); got != want {
		t.Errorf("with FLEET_VMS_BINARY, it said %q", got)
	}

	link(bin, "go")
	got := output(t, command(goEnvironment(t)...))
	if !strings.HasPrefix(got, "Building fleet-vms") || !strings.HasSuffix(got, want) {
		t.Errorf("with Go, it said %q", got)
	}
	if got := output(t, command()); got != want {
		t.Errorf("the next time, it said %q", got)
	}
}
