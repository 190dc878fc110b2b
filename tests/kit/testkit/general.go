package testkit

import (
	"io/fs"
	"testing"
	"testing/fstest"

	"fleet.vms/collection"
)

// GeneralConfig returns the configuration that fleet-vms init writes, laid out for FleetOptions.Config.
func GeneralConfig(t testing.TB) fstest.MapFS {
	t.Helper()
	files := fstest.MapFS{}
	err := fs.WalkDir(collection.Project, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(collection.Project, path)
		files["envs/prod/"+path] = &fstest.MapFile{Data: data}
		return err
	})
	check(t, err)
	return files
}
