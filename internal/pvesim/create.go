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
	drives := driveKeys(options)
	// The disks of a template are born as bases, so its flag has to be seen while they are made.
	draft := *g
	draft.Config = map[string]string{"name": options["name"], "template": options["template"]}
	for _, key := range append(drives, sortedKeys(without(options, drives...))...) {
		if err := checkOneCloudInit(config, key, options[key]); err != nil {
			return err
		}
		value, err := s.stored(c, &draft, key, options[key])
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

func checkOneCloudInit(config map[string]string, key, value string) error {
	for _, other := range driveKeys(config) {
		if isDrive(key) && parseDrive(value).isCloudInit() && parseDrive(config[other]).isCloudInit() {
			return fmt.Errorf("%s - cloud-init drive is already attached at '%s'", key, other)
		}
	}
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

// defaultBoot is the first disk, the first CD drive, which may be the cloud-init drive, and the first network card.
func defaultBoot(config map[string]string) string {
	var firstDisk, firstCD, firstCard string
	for _, key := range driveKeys(without(config, "efidisk0", "tpmstate0")) {
		if parseDrive(config[key]).isCD() {
			firstCD = cmp.Or(firstCD, key)
		} else {
			firstDisk = cmp.Or(firstDisk, key)
		}
	}
	for i := 0; i < 32 && firstCard == ""; i++ {
		if key := fmt.Sprint("net", i); config[key] != "" {
			firstCard = key
		}
	}
	return printBoot(slices.DeleteFunc([]string{firstDisk, firstCD, firstCard}, func(key string) bool { return key == "" }))
}

func printBoot(order []string) string {
	if len(order) == 0 {
		return " "
	}
	return "order=" + strings.Join(order, ";")
}
