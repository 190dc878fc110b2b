package pvesim

import (
	"cmp"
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

var createParams = takes(
	each("force unique live-restore start ha-managed", boolean), each("storage import-working-storage", storeID),
	rules{"vmid!": vmID, "pool": poolID, "bwlimit": wholeNumber, "archive": nil},
).onlyWith("force", "archive").onlyWith("unique", "archive").andOptions(VM)

var errNoBackups = &refusal{status: http.StatusNotImplemented, reason: "the simulator has no backups to restore"}

func (s *Server) createVM(c *call) (any, error) {
	if c.Params["archive"] != "" {
		return nil, errNoBackups
	}
	resolveCDAlias(c.options)
	return s.create(c, VM, c.options, nil)
}

// create takes the VMID at once, with a configuration that holds only a lock,
// and leaves all else to the task. ready, if given, can still fail that task.
func (s *Server) create(c *call, kind Type, options map[string]string, ready func(*Guest) error) (any, error) {
	id := c.VMID
	err := firstError(s.checkCustomCPU(options["cpu"]), s.checkSSHKeys(options), s.checkPool(c.Params["pool"]))
	if err != nil {
		return nil, err
	}
	if store := c.Params["storage"]; store != "" {
		if err := s.needSpace(c, store); err != nil {
			return nil, err
		}
	}
	if s.needOnGuest(c, "VM.Allocate") != nil {
		return nil, &refusal{status: http.StatusForbidden, reason: "Permission check failed"}
	}
	g := lockedGuest(id, kind, c.vars["node"], "create")
	if err := firstError(s.authorizeNew(c, g, options), s.normalizeDrives(g, options)); err != nil {
		return nil, err
	}
	failed := func(err error) error { return fmt.Errorf("unable to create %s %d - %w", g.noun(), id, err) }
	if err := s.checkFree(g); err != nil {
		return nil, failed(err)
	}
	s.guests[id] = g
	return s.spawn(c, job{kind: g.taskKind("create"), guest: g, undo: s.cleanUpOf(g), do: func() error {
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
		if isTrue(c.Params["ha-managed"]) {
			g.HA = true
			g.requestState([]string{"stopped", "started"}[bit(isTrue(c.Params["start"]))])
		}
		if isTrue(c.Params["start"]) {
			s.followUpAs(c.account.id, g, g.taskKind("start"), func() error { return s.powerOn(g) })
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

// cleanUpOf returns what undoes a create or a clone that fails. Volumes that had its VMID before are kept.
func (s *Server) cleanUpOf(g *Guest) func() {
	older := slices.Clone(s.volumes[g.VMID])
	return func() {
		if s.guests[g.VMID] != g || g.Config["lock"] == "" {
			return
		}
		for _, v := range slices.Clone(s.volumes[g.VMID]) {
			if !slices.Contains(older, v) {
				s.eraseOrLeave(g, v.ID)
			}
		}
		delete(s.guests, g.VMID)
	}
}

// fill makes a new guest's volumes, and then writes its whole configuration at once.
func (s *Server) fill(c *call, g *Guest, options map[string]string) error {
	config := map[string]string{}
	// The disks are numbered in the alphabet's order: efidisk0, sata0, scsi0, scsi10, scsi2.
	drives := slices.Sorted(slices.Values(driveKeys(options)))
	// The disks of a template are born as bases, so its flag has to be seen while they are made.
	draft := *g
	draft.Config = map[string]string{"name": options["name"], "template": options["template"]}
	for _, key := range append(drives, sortedKeys(without(options, drives...))...) {
		if err := firstError(checkOneCloudInit(config, key, options[key]), checkCombination(key, options[key])); err != nil {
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
		config["vmgenid"] = cmp.Or(config["vmgenid"], uuid.NewString())
		if machine := pinnedMachine(config["machine"], config["ostype"]); machine != "" {
			config["machine"] = machine
		}
		config["meta"] = fmt.Sprintf("creation-qemu=%s.2,ctime=%d", qemuVersion, time.Now().Unix())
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
	return printBoot(strings.Fields(firstDisk + " " + firstCD + " " + firstCard))
}

func printBoot(order []string) string {
	if len(order) == 0 {
		return blank
	}
	return "order=" + strings.Join(order, ";")
}
