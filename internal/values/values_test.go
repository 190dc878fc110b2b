package values

import (
	"os"
	"path/filepath"
	"testing"
)

func TestBracesAreNoTemplateInAFolderThatExists(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "{{ lab }}"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	for path, isText := range map[string]bool{
		dir + "/{{ lab }}":           true,
		dir + "/{{ lab }}/new/state": true,
		dir + "/{{ lab }}/{{ env }}": false,
		dir + "/{{ other }}/state":   false,
		"{{ lab }}":                  false,
	} {
		if _, err := Text(path); (err == nil) != isText {
			t.Errorf("%s: got %v", path, err)
		}
	}
}
