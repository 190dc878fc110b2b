package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

var containerCloneRoutes = []guestRoute{
	{"POST", "/template", "VM.Allocate", takes(), false, (*Server).makeContainerTemplate},
	{"POST", "/clone", "VM.Clone", takes(rules{
		"newid!": vmID, "hostname": dnsName, "description": nil, "pool": poolID, "snapname": shortName,
		"storage": storeID, "full": boolean, "target": nodeName, "bwlimit": decimal(0, unbounded),
	}), true, (*Server).cloneContainer},
}

// makeContainerTemplate is the only way to a container that can have linked clones: the option template, in a
// create or an update, leaves the volumes as they are. It does not tell the caller of its task.
func (s *Server) makeContainerTemplate(c *call, g *Guest) (any, error) {
	switch err := g.checkLock(); {
	case err != nil:
		return nil, err
	case len(g.Snapshots) > 0:
		return nil, errors.New("unable to create template, because CT contains snapshots")
	case g.isTemplate():
		return nil, errors.New("you can't convert a template to a template")
	case g.Running:
		return nil, errors.New("you can't convert a CT to template if the CT is running")
	}
	_, err := s.spawn(c, job{kind: "vztemplate", guest: g, do: func() error {
		for _, key := range driveKeys(g.Config) {
			if id := g.Volume(key); isVolumeID(id) && !s.can(canTemplate, id, "") {
				return fmt.Errorf("Template feature is not available for '%s'", id) //nolint:staticcheck // Proxmox's words
			}
		}
		g.Config["template"] = "1"
		s.makeBases(g, "")
		s.effect(g, "template", "")
		return nil
	}})
	return nil, err
}

// cloneContainer locks the source until its task ends, so a second clone of it is refused meanwhile.
func (s *Server) cloneContainer(c *call, source *Guest) (any, error) {
	plan, noSnapshot := newCloning(c, source)
	g := lockedGuest(number(c.Params["newid"]), Container, source.Node, "create")
	err := firstError(s.needNewID(c), s.checkPool(c.Params["pool"]), s.checkCloneTarget(plan),
		s.checkPresent(source), source.checkLock(), s.checkFree(g))
	if err == nil && plan.store != "" && !plan.full {
		err = errLinkedToStore
	}
	if err := firstError(err, noSnapshot, s.checkMountPoints(c, plan)); err != nil {
		return nil, err
	}
	source.Config["lock"] = "disk"
	s.guests[g.VMID] = g
	cleanUp := s.cleanUpOf(g)
	return s.spawn(c, job{kind: "vzclone", id: fmt.Sprint(source.VMID), guest: g,
		do: func() error {
			defer delete(source.Config, "lock")
			return s.fillContainerClone(c, g, plan)
		},
		undo: func() {
			delete(source.Config, "lock")
			cleanUp()
		},
	})
}

func (s *Server) checkMountPoints(c *call, plan cloning) error {
	allShared := true
	for _, key := range driveKeys(plan.options) {
		d := parseDrive(plan.options[key])
		if strings.HasPrefix(d.file, "/") {
			return fmt.Errorf("unable to clone mountpoint '%s' (type %s)", key, hostMountKind(d.file))
		}
		store, err := s.findStore(cmp.Or(plan.store, d.store()))
		switch err := firstError(err, s.needSpace(c, cmp.Or(plan.store, d.store()))); {
		case err != nil:
			return err
		case plan.full && plan.source.Running && plan.snapshot == "":
			//nolint:staticcheck // Proxmox's words
			return errors.New("Full clone of a running container is only possible from a snapshot")
		case !plan.full && (store.holdsFiles() || !s.can(canLink, d.file, plan.snapshot)):
			// A link on a file store would be qcow2, which a container cannot mount.
			return fmt.Errorf("Linked clone feature for '%s' is not available", d.file) //nolint:staticcheck // likewise
		}
		allShared = allShared && store.Shared
	}
	if err := s.authorizeCards(c, plan.options); err != nil {
		return err
	}
	if plan.target != "" && !allShared {
		return fmt.Errorf("can't clone CT to node '%s' (CT uses local storage)", plan.target)
	}
	return nil
}

func hostMountKind(path string) string {
	if strings.HasPrefix(path, "/dev/") {
		return "device"
	}
	return "bind"
}

// fillContainerClone gives new MACs, and keeps the source's host name and addresses.
func (s *Server) fillContainerClone(c *call, g *Guest, plan cloning) error {
	config := map[string]string{}
	for _, key := range sortedKeys(plan.options) {
		value := plan.options[key]
		switch d := parseDrive(value); {
		case isUnused(key):
			continue
		case family(key) == "net":
			card := parseProperties(value, "name")
			card.take("hwaddr")
			value = s.completeCard(Container, card.join("name="+card.take("name")))
		case isDrive(key):
			v, err := s.cloneMountPoint(c, g, plan, key, d)
			if err != nil {
				return fmt.Errorf("clone failed: %w", err)
			}
			d.point(v)
			value = d.String()
		}
		config[key] = value
	}
	for _, key := range []string{"hostname", "description"} {
		if value := c.Params[key]; value != "" {
			config[key] = storedOnContainer(key, value)
		}
	}
	s.finishClone(c, g, plan, config)
	return nil
}

// cloneMountPoint copies files, so a full clone goes between any two kinds of store.
func (s *Server) cloneMountPoint(c *call, g *Guest, plan cloning, key string, d drive) (*Volume, error) {
	if !plan.full {
		return s.cloneVolume(c, g, plan, key, d)
	}
	source, err := s.activate(g.Node, d.file)
	if err != nil {
		return nil, err
	}
	store := s.stores[cmp.Or(plan.store, d.store())]
	a := allocation{store: store.Name, format: "raw", size: source.Size}
	if store.isZFS() {
		a.format = "subvol"
	} else if !store.takes("rootdir") {
		return nil, fmt.Errorf("content type 'rootdir' is not available or configured on storage '%s'", store.Name)
	}
	return s.allocate(c, g, a)
}
