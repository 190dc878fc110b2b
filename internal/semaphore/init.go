package semaphore

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	files "fleet.vms/collection/semaphore"
	"fleet.vms/internal/fault"
	"fleet.vms/internal/request"
)

// InitOptions are the choices for one Init.
type InitOptions struct {
	Dir         string // the top of the user's repo
	PlaybookDir string // within Dir
	Tarball     string // the release tarball: a URL to pin, or a file to copy in
	Force       bool   // overwrite playbooks that differ from ours

	Warn func(texts ...string) // is told of what in fleet-vms.yml will not work from Semaphore
}

// Written is what became of one file.
type Written struct {
	Path   string `json:"path"`   // within the repo
	Status string `json:"status"` // written, unchanged, or kept if it differs and is the user's
}

// outputFile is a file to write.
type outputFile struct {
	path      string
	data      []byte
	overwrite bool
}

// Init writes the project file, the playbooks and the pinned collection into a
// repo. It never overwrites the project file, and keeps the other collections
// in the requirements. Run again with a new tarball, it moves the pin.
func Init(o InitOptions) ([]Written, error) {
	dir := path.Clean(filepath.ToSlash(o.PlaybookDir))
	if !filepath.IsLocal(dir) {
		return nil, fault.New(fault.Request, "Invalid --playbook-dir",
			"%q is not a folder within the repo.", o.PlaybookDir)
	}
	if info, err := os.Stat(o.Dir); err != nil || !info.IsDir() {
		return nil, fault.New(fault.Request, "No such folder", "%s is not a folder.", o.Dir).
			Then("Name the top of the playbooks' repo.")
	}
	outputs, err := pinCollection(o.Dir, path.Join(dir, "collections"), o.Tarball)
	if err != nil {
		return nil, err
	}
	project := strings.Replace(files.Project, `playbook_dir: "."`, "playbook_dir: "+jsonText(dir), 1)
	// A project file that exists has made its choices, and may have no use for fleet-vms.yml.
	if !request.Exists(filepath.Join(o.Dir, FileName)) {
		fleet, err := readFleetFile(o.Dir)
		if err != nil {
			return nil, err
		}
		if fleet != nil {
			project = fleet.fillIn(project)
			o.Warn(fleet.warnings()...)
		}
	}
	outputs = append(outputs, outputFile{path: FileName, data: []byte(project)})
	playbooks, err := fs.Glob(files.Playbooks, "playbooks/*")
	if err != nil {
		return nil, err
	}
	for _, name := range playbooks {
		data, err := files.Playbooks.ReadFile(name)
		if err != nil {
			return nil, err
		}
		outputs = append(outputs, outputFile{path.Join(dir, path.Base(name)), data, o.Force})
	}
	var written []Written
	for _, d := range outputs {
		status, err := d.write(o.Dir)
		if err != nil {
			return written, fault.New(fault.Environment, "A file can't be written", "%w.", err).
				Then("Mend that, and run init again.")
		}
		written = append(written, Written{d.path, status})
	}
	return written, nil
}

// write leaves either the old file or the whole new one.
func (d outputFile) write(dir string) (status string, err error) {
	name := filepath.Join(dir, d.path)
	switch old, err := os.ReadFile(name); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", err
	case bytes.Equal(old, d.data):
		return "unchanged", nil
	case err == nil && !d.overwrite:
		return "kept", nil
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return "", err
	}
	return "written", renameio.WriteFile(name, d.data, 0o644, renameio.WithTempDir(filepath.Dir(name)))
}
