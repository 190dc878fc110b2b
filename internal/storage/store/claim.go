package store

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"fleet.vms/internal/fault"
)

// claims are this machine's notes of the locks that its runs hold on one state elsewhere. A run keeps its
// note locked while it lives, so a note that can be locked proves that the run has ended.
type claims struct {
	dir    string
	prefix string
}

// claim is a note that we have locked.
type claim struct {
	holder
	Format int `json:"format"`
	// A copy of the folder, as in a cloned VM or a restored CI cache, is not locked though its run may live.
	// The host's name and the file's number tell it from the original.
	Host  string `json:"host"`
	Inode uint64 `json:"inode"`

	lock *flock.Flock
}

func claimsOn(at Location, localDir string) claims {
	sum := sha256.Sum256([]byte(at.String()))
	return claims{dir: filepath.Join(localDir, "locks"), prefix: fmt.Sprintf("%x-", sum[:8])}
}

// add writes a note durably. If a living run has one of that name, the error is a *HeldError.
func (cs claims) add(name string, h holder) (*claim, error) {
	if !filepath.IsAbs(cs.dir) {
		return nil, errors.New("there is no lasting folder on this machine")
	}
	path := filepath.Join(cs.dir, cs.prefix+name)
	if err := makeFolder(cs.dir); err != nil {
		return nil, cs.failed(err)
	}
	c, err := lockClaim(path, os.O_CREATE)
	if err != nil {
		return nil, cs.failed(err)
	}
	if c == nil {
		other := claim{holder: holder{Who: "another process"}}
		text, _ := readFile(path) // It only informs.
		_ = json.Unmarshal(text, &other)
		return nil, &HeldError{Who: Printable(other.Who) + " (" + ourName + ")", Since: other.Created}
	}
	c.holder = h
	if err := c.write(); err != nil {
		c.remove()
		return nil, cs.failed(err)
	}
	return c, nil
}

func (cs claims) failed(err error) error {
	return permanent(fault.New(fault.Environment, "The lock can't be noted on this machine", "%w.", err).
		Then("Set vms_local_state_dir to a lasting folder that this user may write."))
}

// lockClaim returns a claim on the file with no holder yet, or nil if another has it locked.
func lockClaim(path string, flags int) (*claim, error) {
	c := &claim{Format: 1, lock: flock.New(path, flock.SetFlag(os.O_RDWR|flags), flock.SetPermissions(0o600))}
	locked, err := c.lock.TryLock()
	if !locked {
		return nil, err
	}
	open, openErr := c.lock.Stat()
	named, namedErr := os.Stat(path)
	if openErr != nil || namedErr != nil || !os.SameFile(open, named) { // Its last holder has just removed it.
		c.abandon()
		return nil, nil
	}
	c.Inode = open.Sys().(*syscall.Stat_t).Ino
	c.Host, _ = os.Hostname() // Without it, the file's number must do.
	return c, nil
}

func (c *claim) write() error {
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(c.lock.Path(), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Sync(), file.Close(), syncFolder(filepath.Dir(file.Name())))
}

// take returns the claim on the lock id, if that was made here by a run that has ended.
func (cs claims) take(id string) (dead *claim, running bool) {
	if !plainID.MatchString(id) {
		return nil, false
	}
	c, err := lockClaim(filepath.Join(cs.dir, cs.prefix+id), 0)
	if c == nil {
		return nil, err == nil
	}
	var noted claim
	text, err := readFile(c.lock.Path())
	if err == nil {
		err = json.Unmarshal(text, &noted)
	}
	if err != nil || noted.Format != c.Format || noted.ID != id || noted.Host != c.Host || noted.Inode != c.Inode {
		c.abandon()
		return nil, false
	}
	c.holder = noted.holder
	return c, false
}

// removeDead is for the lock's holder, who knows that no run which has ended holds it.
func (cs claims) removeDead() {
	files, _ := os.ReadDir(cs.dir) // They only take up room.
	for _, file := range files {
		id, ours := strings.CutPrefix(file.Name(), cs.prefix)
		if !ours {
			continue
		}
		if dead, _ := cs.take(id); dead != nil {
			dead.remove()
		}
	}
}

// abandon leaves the note as a run that died would.
func (c *claim) abandon() { _ = c.lock.Close() }

func (c *claim) remove() {
	_ = os.Remove(c.lock.Path()) // One that stays names a lock that is gone.
	c.abandon()
}
