package pvesim

import (
	"errors"
	"strings"
)

func (s *Server) makeTemplate(c *call, g *Guest) (any, error) {
	only := c.Params["disk"]
	if err := g.checkTemplate(only); err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: "qmtemplate", guest: g, do: func() error {
		if err := g.checkTemplate(only); err != nil {
			return err
		}
		g.Config["template"] = "1"
		s.makeBases(g, only)
		s.effect(g, "template", "")
		return nil
	}})
}

func (g *Guest) checkTemplate(only string) error {
	switch err := g.checkLock(); {
	case err != nil:
		return err
	case len(g.Snapshots) > 0:
		return errors.New("unable to create template, because VM contains snapshots")
	case g.isTemplate() && only == "":
		return errors.New("you can't convert a template to a template")
	case g.Running:
		return errors.New("you can't convert a VM to template if VM is running")
	}
	return nil
}

// makeBases turns a template's disks, or only one of them, into bases for linked clones.
func (s *Server) makeBases(g *Guest, only string) {
	for _, key := range driveKeys(g.Config) {
		d := parseDrive(g.Config[key])
		if v := s.volume(g.Node, d.file); v != nil && !d.isCD() && (only == "" || only == key) {
			s.makeBase(v)
			d.file = v.ID
			g.Config[key] = d.String()
		}
	}
}

// makeBase renames vm-100-disk-0 to base-100-disk-0, if its store has such a thing.
func (s *Server) makeBase(v *Volume) {
	name, err := s.parseVolume(v.ID)
	if err != nil || !s.can(canTemplate, v.ID, "") {
		return
	}
	prefix, rest, _ := strings.Cut(name.leaf, "-")
	name.leaf = "base-" + rest
	if prefix == "subvol" {
		name.leaf = "basevol-" + rest
	}
	s.renameVolume(v, name)
}
