package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
)

//nolint:staticcheck // Proxmox's words
var errModified = errors.New("detected modified configuration - file changed by other user? Try again.")

// moveDisk moves a disk to another store, or gives it to another VM.
func (s *Server) moveDisk(c *call, g *Guest) (any, error) {
	toStore, toGuest := c.Params["storage"] != "", c.Params["target-vmid"] != ""
	if toStore == toGuest {
		text := "both 'storage' and 'target-vmid' missing, either needs to be set"
		if toStore {
			text = "either set 'storage' or 'target-vmid', but not both"
		}
		return nil, &refusal{http.StatusBadRequest, "Parameter verification failed.",
			map[string]string{"storage": text, "target-vmid": text}}
	}
	if toGuest {
		return s.reassign(c, g)
	}
	if err := firstError(s.needSpace(c, c.Params["storage"]), s.checkPresent(g), s.checkMove(c, g)); err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: "qmmove", guest: g, do: func() error { return s.move(c, g) }})
}

func (s *Server) checkMove(c *call, g *Guest) error {
	key, target := c.Params["disk"], c.Params["storage"]
	d := parseDrive(g.Config[key])
	switch err := g.checkLock(); {
	case err != nil:
		return err
	case g.isStale(c.Params["digest"]):
		return errModified
	case g.Config[key] == "":
		return fmt.Errorf("disk '%s' does not exist", key)
	case d.holdsMedium():
		return errors.New("you can't move a cdrom")
	}
	name, err := s.parseVolume(d.file)
	if err != nil {
		return err
	}
	if name.store.Name == target && cmp.Or(c.Params["format"], name.format) == name.format {
		return errors.New("you can't move to the same storage with same format")
	}
	if _, err := s.imageStore(target, g.Node); err != nil {
		return err
	}
	if isTrue(c.Params["delete"]) && g.usesElsewhere(key, d.file) {
		return errors.New("you can't move a disk with snapshots and delete the source")
	}
	return nil
}

// move copies the disk. Its snapshots stay with the old volume.
func (s *Server) move(c *call, g *Guest) error {
	if err := s.checkMove(c, g); err != nil {
		return err
	}
	key := c.Params["disk"]
	d := parseDrive(g.Config[key])
	old, err := s.activate(g.Node, d.file)
	if err != nil {
		return err
	}
	if g.Running && key == "tpmstate0" {
		return errors.New("storage migration failed: cannot move TPM state while VM is running")
	}
	if err := s.checkMirror(d, c.Params["storage"]); err != nil && g.Running {
		return fmt.Errorf("storage migration failed: %w", err)
	}
	v, err := s.copyVolume(c, g, old, allocation{store: c.Params["storage"], format: c.Params["format"], data: old.Data})
	if err != nil {
		return fmt.Errorf("storage migration failed: %w", err)
	}
	if g.isTemplate() && isDrive(key) && !d.isCD() {
		s.makeBase(v)
	}
	d.point(v)
	if isUnused(key) {
		delete(d.properties, "size")
	}
	g.Config[key] = d.String()
	s.effect(g, "move", key)
	if isTrue(c.Params["delete"]) {
		s.eraseOrLeave(g, old.ID)
	} else if !g.isAttached(old.ID) {
		s.detach(g, old.ID)
	}
	return nil
}

// checkMirror is for a disk that QEMU copies while the guest runs, and that so keeps its way of doing I/O.
func (s *Server) checkMirror(d drive, target string) error {
	kind := s.stores[target].Type
	if d.properties["aio"] == "io_uring" && d.store() != target && (kind == "lvm" || kind == "cifs") {
		return errors.New("target storage is known to cause issues with aio=io_uring (used by current drive)")
	}
	return nil
}
