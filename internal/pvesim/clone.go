package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/uuid"
)

// cloning is a request for a clone.
type cloning struct {
	source   *Guest
	options  map[string]string // the source's, now or at the snapshot
	snapshot string
	store    string // for every disk; each one's own unless set
	format   string
	target   string // "" for the source's node
	full     bool
}

// clone makes the new VM on the source's node, and only then hands it to the target.
// The task goes by the source's VMID.
func (s *Server) clone(c *call, source *Guest) (any, error) {
	id := number(c.Params["newid"])
	if err := s.needNewID(c); err != nil {
		return nil, err
	}
	plan, err := s.readCloning(c, source)
	if err != nil {
		return nil, err
	}
	if holder := s.guests[id]; holder != nil && holder.Type == VM && holder.Node == source.Node {
		return nil, fmt.Errorf("unable to create VM %d: config file already exists", id)
	}
	if err := s.checkCloneable(plan); err != nil {
		return nil, err
	}
	g := lockedGuest(id, VM, source.Node, "clone")
	work := job{kind: "qmclone", id: fmt.Sprint(source.VMID), guest: g}
	if s.guests[id] != nil { // on another node, where the request's check does not look
		work.guestless = true
		work.do = func() error {
			return fmt.Errorf("close (rename) atomic file '/etc/pve/nodes/%s/qemu-server/%d.conf' failed: File exists",
				source.Node, id)
		}
		return s.spawn(c, work)
	}
	s.guests[id] = g
	work.do = func() error { return s.fillClone(c, g, plan) }
	work.undo = s.cleanUpOf(g)
	return s.spawn(c, work)
}

func (s *Server) needNewID(c *call) error {
	own, pool := guestPath(number(c.Params["newid"])), c.Params["pool"]
	if !s.holds(c, own, "VM.Allocate") && (pool == "" || !s.holds(c, "/pool/"+pool, "VM.Allocate")) {
		return &refusal{status: http.StatusForbidden, reason: "Permission check failed"}
	}
	return nil
}

// newCloning fails only for a snapshot that is not there, and then too returns the rest of the plan.
func newCloning(c *call, source *Guest) (cloning, error) {
	plan := cloning{
		source: source, snapshot: c.Params["snapname"], store: c.Params["storage"], format: c.Params["format"],
		full: !source.isTemplate(),
	}
	if target := c.Params["target"]; target != source.Node && target != localhost {
		plan.target = target
	}
	if full, sent := c.Params["full"]; sent {
		plan.full = isTrue(full)
	}
	options, noSnapshot := source.optionsAt(plan.snapshot)
	plan.options = without(options, "template", "parent", "snaptime", "vmstate", "runningcpu", "runningmachine")
	return plan, noSnapshot
}

var errLinkedToStore = errors.New("parameter 'storage' not allowed for linked clones")

func (s *Server) readCloning(c *call, source *Guest) (cloning, error) {
	plan, noSnapshot := newCloning(c, source)
	switch err := firstError(
		s.checkFindable(source), s.checkPool(c.Params["pool"]), s.checkCloneTarget(plan), source.checkLock(), noSnapshot,
	); {
	case err != nil:
		return plan, err
	case plan.store != "" && !plan.full:
		return plan, errLinkedToStore
	case plan.format != "" && !plan.full:
		return plan, errors.New("parameter 'format' not allowed for linked clones")
	}
	if err := s.authorizeClone(c, plan); err != nil {
		return plan, err
	}
	if plan.target != "" && s.usesLocalStore(plan.options) {
		return plan, fmt.Errorf("can't clone VM to node '%s' (VM uses local storage)", plan.target)
	}
	return plan, nil
}

func (s *Server) checkCloneTarget(plan cloning) error {
	if plan.target != "" && s.nodes[plan.target] == nil {
		return noSuchNode(plan.target)
	}
	if plan.store == "" {
		return nil
	}
	find := s.imageStore
	if plan.source.Type == Container {
		find = s.enabledStore
	}
	store, err := find(plan.store, plan.source.Node)
	if err != nil || plan.target == "" {
		return err
	}
	if _, err := s.enabledStore(plan.store, plan.target); err != nil || store.Shared {
		return err
	}
	return fmt.Errorf("can't clone to non-shared storage '%s'", plan.store)
}

func (s *Server) authorizeClone(c *call, plan cloning) error {
	var refusals []error
	for _, key := range driveKeys(plan.options) {
		switch d := parseDrive(plan.options[key]); d.file {
		case "none":
		case "cdrom":
			refusals = append(refusals, s.need(c, "/", "Sys.Console"))
		default:
			_, err := s.parseVolume(d.file)
			if err == nil && !d.isCD() {
				err = s.needSpace(c, cmp.Or(plan.store, d.store()))
			}
			refusals = append(refusals, err)
		}
	}
	if store := plan.options["vmstatestorage"]; store != "" {
		refusals = append(refusals, s.needSpace(c, store))
	}
	for _, key := range sortedKeys(plan.options) {
		refusals = append(refusals, s.authorizeHostDevice(c, key, plan.options[key]))
	}
	refusals = append(refusals, s.authorizeCards(c, plan.options))
	return firstError(refusals...)
}

// usesLocalStore counts an ISO too.
func (s *Server) usesLocalStore(options map[string]string) bool {
	for _, key := range driveKeys(options) {
		if store := s.stores[parseDrive(options[key]).store()]; store != nil && !store.Shared {
			return true
		}
	}
	return false
}

// copies reports whether a drive gets a full copy, as some do even in a linked clone.
func (plan cloning) copies(key string, d drive) bool {
	return plan.full || d.isCloudInit() || key == "tpmstate0"
}

func (s *Server) checkCloneable(plan cloning) error {
	for _, key := range sortedKeys(plan.options) {
		d := parseDrive(plan.options[key])
		if !isDrive(key) || d.holdsMedium() {
			continue
		}
		if key == "tpmstate0" && plan.full && plan.source.Running && plan.snapshot == "" {
			return errors.New("cannot clone TPM state while VM is running")
		}
		kind, needed := "Linked", canLink
		if plan.copies(key, d) {
			kind, needed = "Full", canCopy
		}
		if s.can(needed, d.file, plan.snapshot) {
			continue
		}
		subject := fmt.Sprintf("'%s' (%s)", d.file, key)
		if plan.snapshot != "" {
			subject = "a snapshot of " + subject
		}
		return fmt.Errorf("%s clone feature is not supported for %s", kind, subject)
	}
	return nil
}

// fillClone leaves out what is pending or unused, and gives new MACs and a new UUID.
func (s *Server) fillClone(c *call, g *Guest, plan cloning) error {
	config := map[string]string{}
	for _, key := range sortedKeys(plan.options) {
		value := plan.options[key]
		switch d := parseDrive(value); {
		case isUnused(key):
			continue
		case family(key) == "net":
			card := parseCard(value)
			card.take("macaddr")
			value = s.completeCard(VM, card.join(card.take("model")))
		case isDrive(key) && !d.holdsMedium():
			v, err := s.cloneVolume(c, g, plan, key, d)
			if err != nil {
				return fmt.Errorf("clone failed: %w", err)
			}
			d.point(v)
			value = d.String()
		case key == "vmgenid" && value != "0":
			value = uuid.NewString()
		}
		config[key] = value
	}
	smbios := parseProperties(config["smbios1"], "")
	smbios["uuid"] = uuid.NewString()
	config["smbios1"] = strings.TrimPrefix(smbios.join(""), ",")
	config["name"] = cmp.Or(c.Params["name"], "Copy-of-VM-"+cmp.Or(config["name"], fmt.Sprint(plan.source.VMID)))
	if description := c.Params["description"]; description != "" {
		config["description"] = strings.TrimRight(description, " \t\n")
	}
	s.finishClone(c, g, plan, config)
	return nil
}

func (s *Server) finishClone(c *call, g *Guest, plan cloning, config map[string]string) {
	g.Config, g.Node, g.Pool = config, cmp.Or(plan.target, g.Node), c.Params["pool"]
	s.cloneFirewall(plan.source, g)
	s.effect(g, "create", "")
}

func (s *Server) cloneVolume(c *call, g *Guest, plan cloning, key string, d drive) (*Volume, error) {
	name, err := s.parseVolume(d.file)
	if err != nil {
		return nil, err
	}
	// A cloud-init drive is made afresh, so the source's need not exist.
	source := &Volume{ID: d.file, Format: name.format, Size: smallVolume}
	if !d.isCloudInit() {
		if source, err = s.activate(g.Node, d.file); err != nil {
			return nil, err
		}
	}
	if plan.copies(key, d) {
		store := cmp.Or(plan.store, d.store())
		if err := s.checkMirror(d, store); err != nil && plan.source.Running && plan.snapshot == "" {
			return nil, err
		}
		return s.copyVolume(c, g, source, allocation{store: store, format: plan.format})
	}
	link := allocation{store: d.store(), format: name.store.nearestFormat("qcow2", ""), size: source.Size}
	if name.format == "subvol" {
		link.format = name.format
	}
	if name.isBase && name.store.behaviour().namesBase {
		name.base = ""
		link.base = strings.TrimPrefix(name.String(), d.store()+":")
	}
	return s.allocate(c, g, link)
}
