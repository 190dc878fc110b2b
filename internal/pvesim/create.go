package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// without returns the parameters that are options of the guest.
func without(params map[string]string, names ...string) map[string]string {
	options := maps.Clone(params)
	for _, name := range names {
		delete(options, name)
	}
	return options
}

func (s *Server) createVM(c *call) (any, error) {
	return s.create(c, VM, without(c.Params, "node", "vmid", "pool", "start", "storage", "unique", "bwlimit"), nil)
}

// create takes the VMID at once, with a configuration that holds only a lock,
// and leaves all else to the task. ready, if given, can still fail that task.
func (s *Server) create(c *call, kind Type, options map[string]string, ready func(*Guest) error) (any, error) {
	id, err := checkVMID("vmid", c.Params["vmid"])
	if err := firstError(err, checkOptions(kind, options), s.checkPool(c.Params["pool"])); err != nil {
		return nil, err
	}
	if s.needOnGuest(c, "VM.Allocate") != nil {
		return nil, &refusal{status: http.StatusForbidden, reason: "Permission check failed"}
	}
	g := lockedGuest(id, kind, c.vars["node"], "create")
	if err := s.authorizeAll(c, g, update{values: options}); err != nil {
		return nil, err
	}
	failed := func(err error) error { return fmt.Errorf("unable to create %s %d - %w", g.noun(), id, err) }
	if err := s.checkFree(g); err != nil {
		return nil, failed(err)
	}
	s.guests[id] = g
	return s.spawn(c, job{kind: g.taskKind("create"), guest: g, undo: func() { s.abandon(g) }, do: func() error {
		if options["tags"] != "" && kind == VM && s.options.Major > 8 {
			if err := s.need(c, guestPath(id), "VM.Config.Options"); err != nil { // the pool does not count here
				return errors.New(failed(err).Error())
			}
		}
		if ready != nil {
			if err := ready(g); err != nil {
				return failed(err)
			}
		}
		if err := s.fill(c, g, options); err != nil {
			return failed(err)
		}
		g.Pool = c.Params["pool"]
		s.effect(g, "create", "")
		if isTrue(c.Params["start"]) {
			return s.powerOn(g)
		}
		return nil
	}})
}

func lockedGuest(id int, kind Type, node, lock string) *Guest {
	return &Guest{
		VMID: id, Type: kind, Node: node,
		Config: map[string]string{"lock": lock}, Pending: map[string]string{}, Deleting: map[string]bool{},
	}
}

func (s *Server) checkFree(g *Guest) error {
	if holder := s.guests[g.VMID]; holder != nil {
		return fmt.Errorf("%s %d already exists on node '%s'", holder.noun(), g.VMID, holder.Node)
	}
	return nil
}

// abandon cleans up after a create that failed.
func (s *Server) abandon(g *Guest) {
	if s.guests[g.VMID] == g && g.Config["lock"] != "" {
		s.eraseOwn(g, true)
		delete(s.guests, g.VMID)
	}
}

// fill makes a new guest's volumes, and then writes its whole configuration at once.
func (s *Server) fill(c *call, g *Guest, options map[string]string) error {
	config := map[string]string{}
	for _, key := range sortedKeys(options) {
		value, err := s.stored(c, g, key, options[key])
		if err != nil {
			return err
		}
		if value != "" {
			config[key] = value
		}
	}
	if g.Type == VM && config["lock"] != "create" {
		config["smbios1"] = cmp.Or(config["smbios1"], "uuid="+uuid.NewString())
		config["boot"] = cmp.Or(config["boot"], defaultBoot(config))
		config["vmgenid"] = uuid.NewString()
		config["meta"] = fmt.Sprintf("creation-qemu=10.0.2,ctime=%d", time.Now().Unix())
	}
	g.Config = config
	return nil
}

// stored returns an option's value as Proxmox keeps it.
func (s *Server) stored(c *call, g *Guest, key, value string) (string, error) {
	switch {
	case isDrive(key):
		return s.provide(c, g, key, parseDrive(value))
	case family(key) == "net":
		return s.completeCard(g.Type, value), nil
	case key == "tags":
		return normalTags(value), nil
	case key == "description" && g.Type == Container && value != "":
		return strings.TrimRight(value, "\n") + "\n", nil
	}
	return value, nil
}

// defaultBoot is the first disk, the first CD drive and the first network card.
func defaultBoot(config map[string]string) string {
	var first [3]string
	for _, key := range sortedKeys(config) {
		switch d := parseDrive(config[key]); {
		case family(key) == "net":
			first[2] = cmp.Or(first[2], key)
		case !isDrive(key) || d.isCloudInit() || family(key) == "efidisk" || family(key) == "tpmstate":
		case d.isCD():
			first[1] = cmp.Or(first[1], key)
		default:
			first[0] = cmp.Or(first[0], key)
		}
	}
	return printBoot(slices.DeleteFunc(first[:], func(key string) bool { return key == "" }))
}

func printBoot(order []string) string {
	if len(order) == 0 {
		return " "
	}
	return "order=" + strings.Join(order, ";")
}

// clone always makes a full copy, with new MACs and a new UUID.
func (s *Server) clone(c *call, source *Guest) (any, error) {
	id, err := checkVMID("newid", c.Params["newid"])
	if err != nil {
		return nil, err
	}
	g := lockedGuest(id, VM, cmp.Or(c.Params["target"], source.Node), "clone")
	if err := firstError(
		s.need(c, guestPath(id), "VM.Allocate"), s.checkPool(c.Params["pool"]),
		s.checkTarget(g.Node), source.checkLock(),
	); err != nil {
		return nil, err
	}
	if s.guests[id] != nil {
		return nil, fmt.Errorf("unable to create VM %d: config file already exists", id)
	}
	options := cloneOptions(source, c.Params["storage"])
	options["name"] = cmp.Or(c.Params["name"], "Copy-of-VM-"+source.Name())
	if description := c.Params["description"]; description != "" {
		options["description"] = description
	}
	s.guests[id] = g
	return s.spawn(c, job{kind: "qmclone", guest: g, undo: func() { s.abandon(g) }, do: func() error {
		if err := s.fill(c, g, options); err != nil {
			return fmt.Errorf("clone failed: %w", err)
		}
		g.Pool = c.Params["pool"]
		s.effect(g, "create", "")
		return nil
	}})
}

func cloneOptions(source *Guest, store string) map[string]string {
	options := without(source.Config, "template", "smbios1")
	for key, value := range options {
		switch d := parseDrive(value); {
		case isUnused(key):
			delete(options, key)
		case family(key) == "net":
			card := parseCard(value)
			card.take("macaddr")
			options[key] = card.join(card.take("model"))
		case isDrive(key) && d.isCloudInit():
			options[key] = cmp.Or(store, d.store()) + ":cloudinit"
		case isDrive(key) && !d.isCD():
			size, _ := parseSize(d.properties["size"])
			d.file = fmt.Sprintf("%s:%f", cmp.Or(store, d.store()), float64(size)/(1<<30))
			options[key] = d.String()
		}
	}
	return options
}

func (s *Server) makeTemplate(c *call, g *Guest) (any, error) {
	if err := g.checkLock(); err != nil {
		return nil, err
	}
	if g.Running {
		return nil, errors.New("you can't convert a VM to template if VM is running")
	}
	return s.spawn(c, job{kind: "qmtemplate", guest: g, do: func() error {
		g.Config["template"] = "1"
		s.effect(g, "template", "")
		return nil
	}})
}

func (s *Server) destroy(c *call, g *Guest) (any, error) {
	check := func() error {
		if err := g.checkProtection(fmt.Sprintf("can't remove %s %d", g.noun(), g.VMID)); err != nil {
			return err
		}
		if g.HA && !isTrue(c.Params["purge"]) {
			return fmt.Errorf("unable to remove %s %d - used in HA resources and purge parameter not set",
				g.noun(), g.VMID)
		}
		if g.Running {
			return fmt.Errorf("%s %d is running - destroy failed", g.noun(), g.VMID)
		}
		return nil
	}
	if err := check(); err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: g.taskKind("destroy"), guest: g, do: func() error {
		if err := firstError(check(), g.checkLock()); err != nil {
			return err
		}
		s.remove(g, isTrue(c.Params["destroy-unreferenced-disks"]))
		return nil
	}})
}

// remove takes the guest's ACL entries with it.
func (s *Server) remove(g *Guest, unreferenced bool) {
	s.eraseOwn(g, unreferenced)
	s.effect(g, "destroy", "")
	delete(s.guests, g.VMID)
	for _, a := range s.accounts {
		delete(a.acl, guestPath(g.VMID))
	}
}

func (s *Server) eraseOwn(g *Guest, unreferenced bool) {
	for _, v := range slices.Clone(s.volumes[g.VMID]) {
		if v.isOn(g.Node) && (unreferenced || g.refersTo(v.ID)) {
			s.erase(g, v)
		}
	}
}
