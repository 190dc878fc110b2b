package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// needVolume is the rule for seeing a volume, or for using one that is not the guest's own.
func (s *Server) needVolume(c *call, id string) error {
	if !isVolumeID(id) {
		if c.account.isRoot() {
			return nil
		}
		//nolint:staticcheck // Proxmox's words
		return errors.New("Only root can pass arbitrary filesystem paths.")
	}
	name, err := s.parseVolume(id)
	if err != nil {
		return err
	}
	store := "/storage/" + name.store.Name
	switch {
	case s.holds(c, store, "Datastore.Allocate"):
		return nil
	case name.content == "images":
		return firstError(s.need(c, store, "Datastore.Audit"), s.need(c, guestPath(name.owner), "VM.Config.Disk"))
	case name.content == "snippets" || name.content == "backup":
		return fmt.Errorf("missing privileges to access %s", id)
	}
	return s.need(c, store, "Datastore.AllocateSpace", "Datastore.Audit")
}

// authorizeStore checks that the caller may make or use what a drive names. It comes before any task.
func (s *Server) authorizeStore(c *call, g *Guest, key string, d drive) error {
	var err error
	switch _, isNew := d.newSize(); {
	case d.file == "none" || d.asksForCloudInit():
	case d.file == "cdrom":
		err = s.need(c, "/", "Sys.Console")
	case isNew:
		err = s.authorizeNewDisk(c, g, d.store())
	default:
		err = s.authorizeAttach(c, g, key, d.file)
	}
	if source := d.properties["import-from"]; err == nil && source != "" {
		return s.authorizeImport(c, key, source)
	}
	return err
}

func (s *Server) authorizeNewDisk(c *call, g *Guest, name string) error {
	store, err := s.findStore(name)
	if err := firstError(s.needSpace(c, name), err); err != nil || g.Type == Container {
		return err
	}
	return store.checkTakesImages()
}

func (s *Server) authorizeAttach(c *call, g *Guest, key, id string) error {
	if ownerOf(id) != g.VMID {
		if err := s.needVolume(c, id); err != nil || !isVolumeID(id) {
			return err
		}
	}
	name, err := s.parseVolume(id)
	if err == nil && name.content != "images" && name.content != "iso" {
		return badParam(key, "content type needs to be 'images' or 'iso'")
	}
	return err
}

func (s *Server) authorizeImport(c *call, key, source string) error {
	if !isVolumeID(source) {
		return s.needVolume(c, source)
	}
	switch name, err := s.parseVolume(source); {
	case err != nil:
		return err
	case name.content == "images":
		return s.need(c, guestPath(name.owner), "VM.Clone")
	case name.content != "import":
		return badParam(key, "%s has wrong type '%s' - needs to be 'images' or 'import'", source, name.content)
	}
	return s.needVolume(c, source)
}

// checkDriveLines refuses drives that fit the schema and still make no sense.
func (s *Server) checkDriveLines(options map[string]string) error {
	for _, key := range driveKeys(options) {
		if err := s.checkDriveLine(key, parseDrive(options[key])); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) checkDriveLine(key string, d drive) error {
	size, isNew := d.newSize()
	if d.properties["import-from"] != "" {
		if !isNew || size != 0 {
			return badParam(key, "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>")
		}
		required := map[string]string{"efidisk0": "efitype pre-enrolled-keys", "tpmstate0": "version"}[key]
		for property := range strings.FieldsSeq(required) {
			if d.properties[property] == "" {
				return badParam(key, "need to specify '%s' when using 'import-from'", property)
			}
		}
	}
	if isNew || d.asksForCloudInit() || !isVolumeID(d.file) {
		return nil
	}
	name, err := s.parseVolume(d.file)
	if err == nil && name.content == "iso" && cmp.Or(d.properties["media"], "disk") != "cdrom" {
		return badParam(key, "explicit 'media=cdrom' is required for iso images")
	}
	return err
}
