package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"fleet.vms/internal/fault"
)

// file is one of the project's.
type file struct {
	path    string // under the project's folder
	text    []byte
	private bool
}

// tofuFile matches what tofu would read together with our configuration, and a state that the new passphrase
// would not open.
var tofuFile = regexp.MustCompile(`^[^.].*\.(tf|tofu|auto\.tfvars|tfstate)(\.json)?$|^terraform\.tfvars\.json$`)

// checkFolder refuses a folder in which the project can't be written, or has files in its way.
func checkFolder(dir string) error {
	paths, err := projectPaths()
	if err != nil {
		return err
	}
	entries, _ := os.ReadDir(filepath.Join(dir, configDir)) // If there is none, nothing in it is in the way.
	for _, entry := range entries {
		if tofuFile.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(configDir, entry.Name()))
		}
	}
	var inTheWay []string
	for _, path := range paths {
		path = filepath.Join(dir, path)
		nearest := nearestExisting(path)
		if info, err := os.Stat(nearest); nearest == path || err != nil || !info.IsDir() {
			inTheWay = append(inTheWay, nearest)
		}
	}
	if len(inTheWay) > 0 {
		slices.Sort(inTheWay)
		return fault.New(fault.Environment, "Files are in the way", "init overwrites nothing, and found: %s.",
			listed(slices.Compact(inTheWay))).Then("Move them away, or name another folder: fleet-vms init DIR")
	}
	parent := nearestExisting(dir)
	if err := unix.Access(parent, unix.W_OK|unix.X_OK); err != nil {
		return fault.New(fault.Environment, "Can't write the project", "%s: %w.", printable(parent), err).
			Then("Name a folder that you may write to: fleet-vms init DIR")
	}
	return nil
}

// nearestExisting returns path if something has that name, be it a dangling link, or else its nearest such parent.
func nearestExisting(path string) string {
	for !exists(path) && filepath.Dir(path) != path {
		path = filepath.Dir(path)
	}
	return path
}

// errLeftBehind is in the error of a write that could not be undone.
var errLeftBehind = errors.New("part of the project is left behind")

// writeAll writes every file, or else removes all that it made, folders too.
func writeAll(ctx context.Context, dir string, files []file) error {
	var w writer
	for _, f := range files {
		err := w.write(filepath.Join(dir, f.path), f)
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return w.undo(err)
		}
	}
	return nil
}

// writer keeps track of what it has made.
type writer struct{ made []string }

func (w *writer) makeFolder(path string) error {
	if exists(path) || filepath.Dir(path) == path {
		return nil
	}
	if err := w.makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o755); err != nil {
		return err
	}
	w.made = append(w.made, path)
	return nil
}

func (w *writer) write(path string, f file) error {
	if err := w.makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if f.private {
		mode = 0o600
	}
	// O_EXCL also spares a file that has come since checkFolder, while the user was being asked.
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer out.Close()
	w.made = append(w.made, path)
	if info, err := out.Stat(); err == nil && f.private && info.Mode().Perm()&^mode != 0 {
		return fmt.Errorf("%s would not be private: its file system gives it the mode %04o", path, info.Mode().Perm())
	}
	if _, err := out.Write(f.text); err != nil {
		return err
	}
	// A network file system tells of a full disk only here. And the passphrase has no other copy.
	return out.Sync()
}

// undo removes what was made, and returns the fault to tell.
func (w *writer) undo(cause error) error {
	var left []string
	for _, path := range slices.Backward(w.made) {
		if os.Remove(path) != nil && exists(path) {
			left = append(left, path)
		}
	}
	if len(left) > 0 {
		return fault.New(fault.Environment, "Can't write the project", "%w, and %w: %s.", cause, errLeftBehind, listed(left)).
			Then("Remove that, and run again.")
	}
	next := "Mend that, or name another folder, and run again."
	if errors.Is(cause, syscall.ENOSPC) || errors.Is(cause, syscall.EDQUOT) {
		next = "Free some space, or name a folder on another disk, and run again."
	}
	return fault.New(fault.Environment, "Can't write the project", "%w. Nothing was left behind.", cause).Then("%s", next)
}
