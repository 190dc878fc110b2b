package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	mostAtOnce = 8 // VMs, and also requests
	fewestCPUs = 2
	// roomPerVM is twice the disks of the largest row, so that a thick store is never filled.
	roomPerVM = 8 << 30
	// memoryPerVM covers the largest row and its QEMU, so that the node never has to kill a guest for room.
	memoryPerVM = 512 << 20
)

// vmPrivileges are what the rows and the removal take. Without VM.Config.Disk, a store's list hides a VMID's volumes.
var vmPrivileges = []string{
	"VM.Allocate", "VM.Audit", "VM.PowerMgmt", "VM.Config.CPU", "VM.Config.Memory", "VM.Config.Disk", "VM.Config.CDROM",
	"VM.Config.Cloudinit", "VM.Config.Network", "VM.Config.HWType", "VM.Config.Options",
}

// site is what the survey found.
type site struct {
	version, storeType string
	atOnce             int // how many VMs may exist at a time
}

// survey only reads. It fails unless it can show that the range is empty, and that the rest is fit for use.
func (c *check) survey(ctx context.Context) error {
	if err := c.surveyNode(ctx); err != nil {
		return err
	}
	return errors.Join(c.surveyStores(ctx), c.surveyBridge(ctx), c.surveyRange(ctx))
}

func (c *check) surveyNode(ctx context.Context) error {
	type node struct {
		Node, Status string
		MaxCPU       int // this and the memory come only with Sys.Audit
		MaxMem, Mem  float64
	}
	nodes, err := get[[]node](ctx, c.pve, "/nodes", nil)
	if err != nil {
		return explainConnection(err)
	}
	at := slices.IndexFunc(nodes, func(n node) bool { return n.Node == c.node })
	switch {
	case at < 0:
		return fmt.Errorf("NODE: the cluster has no node %s. Give one of: %s",
			c.node, list(nodes, func(n node) string { return n.Node }))
	case nodes[at].Status != "online":
		return fmt.Errorf("NODE: %s is %s. Give one that is online", c.node, nodes[at].Status)
	case nodes[at].MaxCPU > 0 && nodes[at].MaxCPU < fewestCPUs:
		return fmt.Errorf("NODE: %s has one CPU. Give one with %d or more", c.node, fewestCPUs)
	}
	c.site.atOnce = min(mostAtOnce, c.last-c.first) // one VMID stays spare
	if n := nodes[at]; n.MaxMem > 0 {
		c.site.atOnce = min(c.site.atOnce, int((n.MaxMem-n.Mem)/memoryPerVM))
	}
	if c.site.atOnce < 1 {
		return fmt.Errorf("NODE: %s has less than %d MiB of memory free. Give another", c.node, memoryPerVM>>20)
	}
	release, err := get[struct{ Version string }](ctx, c.pve, nodePath(c.node)+"/version", nil)
	if err != nil {
		return fmt.Errorf("NODE: %s can't be reached: %w", c.node, err)
	}
	c.site.version = release.Version
	return nil
}

func explainConnection(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("PROXMOX_VE_ENDPOINT: %w. To trust Proxmox's own certificate, export SSL_CERT_FILE "+
			"with the path of a copy of a node's /etc/pve/pve-root-ca.pem. To skip the check, which lets anyone on "+
			"the path take the token, add PROXMOX_VE_INSECURE=true", err)
	}
	if r, ok := errors.AsType[*refusal](err); ok && r.code == http.StatusUnauthorized {
		return errors.New("PROXMOX_VE_API_TOKEN: Proxmox does not accept it. Check its name and its secret")
	}
	return fmt.Errorf("PROXMOX_VE_ENDPOINT: %w. Check its host and its port", err)
}

type store struct {
	Storage, Type, Content string
	Active                 int
	Avail                  float64
}

func (s store) holds(content string) bool {
	return s.Active == 1 && slices.Contains(strings.Split(s.Content, ","), content)
}

func (c *check) surveyStores(ctx context.Context) error {
	stores, err := get[[]store](ctx, c.pve, nodePath(c.node)+"/storage", nil)
	if err != nil {
		return fmt.Errorf("STORE: the node's stores can't be listed: %w", err)
	}
	faults := []error{c.surveyOwnStore(ctx, stores)}
	for _, s := range stores {
		if s.holds("images") || s.holds("rootdir") {
			faults = append(faults, c.surveyVolumes(ctx, s.Storage))
		}
	}
	return errors.Join(faults...)
}

func (c *check) surveyOwnStore(ctx context.Context, stores []store) error {
	stores = slices.DeleteFunc(slices.Clone(stores), func(s store) bool { return !s.holds("images") })
	at := slices.IndexFunc(stores, func(s store) bool { return s.Storage == c.store })
	if at < 0 {
		return fmt.Errorf("STORE: the token sees no active store %s for disk images on %s. It sees: %s",
			c.store, c.node, list(stores, func(s store) string { return s.Storage }))
	}
	if stores[at].Avail < roomPerVM {
		return fmt.Errorf("STORE: %s has less than %d GiB free. Give another", c.store, roomPerVM>>30)
	}
	c.site.storeType = stores[at].Type
	c.site.atOnce = min(c.site.atOnce, int(stores[at].Avail/roomPerVM))
	return c.require(ctx, "STORE", "/storage/"+c.store, "Datastore.Audit", "Datastore.AllocateSpace")
}

// surveyVolumes fails if a store has a volume of the range, which Proxmox would count as one of our VMs'.
func (c *check) surveyVolumes(ctx context.Context, store string) error {
	volumes, err := c.pve.volumes(ctx, c.node, store, nil)
	if err != nil {
		return fmt.Errorf("VMIDS: the volumes of %s can't be listed: %w. Run again when it answers", store, err)
	}
	volumes = slices.DeleteFunc(volumes, func(v volume) bool {
		owner, _ := strconv.Atoi(v.VMID.String())
		return owner < c.first || owner > c.last
	})
	if len(volumes) > 0 {
		return fmt.Errorf("VMIDS: the range is not empty. These volumes belong to its VMIDs: %s. Give another range",
			list(volumes, func(v volume) string { return v.VolID }))
	}
	return nil
}

func (c *check) surveyBridge(ctx context.Context) error {
	type bridge struct {
		Iface, Type string
		Active      json.Number
	}
	bridges, err := get[[]bridge](ctx, c.pve, nodePath(c.node)+"/network", url.Values{"type": {"any_bridge"}})
	if err != nil {
		return fmt.Errorf("BRIDGE: the node's bridges can't be listed: %w", err)
	}
	if len(bridges) == 0 {
		// Only the simulator with no layout has no interface at all, and it has every bridge.
		all, err := get[[]bridge](ctx, c.pve, nodePath(c.node)+"/network", nil)
		if err == nil && len(all) == 0 {
			bridges = []bridge{{Iface: c.bridge, Active: "1"}}
		}
	}
	bridges = slices.DeleteFunc(bridges, func(b bridge) bool { return b.Type != "vnet" && b.Active != "1" })
	at := slices.IndexFunc(bridges, func(b bridge) bool { return b.Iface == c.bridge })
	if at < 0 {
		return fmt.Errorf("BRIDGE: the token sees no active bridge %s on %s. It sees those on which it has SDN.Use: %s",
			c.bridge, c.node, list(bridges, func(b bridge) string { return b.Iface }))
	}
	if bridges[at].Type == "vnet" { // its privileges are under its zone, which the list does not name
		return nil
	}
	return c.require(ctx, "BRIDGE", "/sdn/zones/localnetwork/"+c.bridge, "SDN.Use")
}

func (c *check) surveyRange(ctx context.Context) error {
	// A destroy takes its VMID's own permissions with it, and each VMID is used several times.
	if err := c.require(ctx, "PROXMOX_VE_API_TOKEN", "/vms", vmPrivileges...); err != nil {
		return err
	}
	ids := c.vmids()
	taken := make([]bool, len(ids))
	ctx, stop := context.WithCancelCause(ctx) // the first fault stands for all
	defer stop(nil)
	faults := each(ids, func(id int) error {
		free, err := c.pve.free(ctx, id)
		switch {
		case err != nil:
			stop(fmt.Errorf("VMIDS: Proxmox did not say whether %d is free: %w. Run again when it answers", id, err))
		case free:
			if err := c.require(ctx, "VMIDS", "/vms/"+strconv.Itoa(id), vmPrivileges...); err != nil {
				stop(err)
			}
		default:
			taken[id-c.first] = true
		}
		return nil
	})
	ids = slices.DeleteFunc(ids, func(id int) bool { return !taken[id-c.first] })
	if len(ids) > 0 {
		faults = append(faults, fmt.Errorf("VMIDS: the range is not empty. A VM or a container, which the token "+
			"may be unable to see, has each of: %s. Give another range", list(ids, strconv.Itoa)))
	}
	return errors.Join(append(faults, context.Cause(ctx))...)
}

// require fails unless the token holds some privileges on the path that a setting leads to.
func (c *check) require(ctx context.Context, setting, path string, privileges ...string) error {
	missing, err := c.pve.lacks(ctx, path, privileges...)
	switch {
	case err != nil:
		return fmt.Errorf("%s: the token's privileges can't be read: %w", setting, err)
	case len(missing) > 0:
		return fmt.Errorf("%s: the token lacks %s on %s. docs/test-proxmox.md says how to grant that",
			setting, strings.Join(missing, ", "), path)
	}
	return nil
}

// list names the first of some things.
func list[T any](things []T, name func(T) string) string {
	const most = 20
	var names []string
	for _, thing := range things[:min(len(things), most)] {
		names = append(names, name(thing))
	}
	switch {
	case len(things) == 0:
		return "none"
	case len(things) > most:
		names = append(names, fmt.Sprintf("and %d more", len(things)-most))
	}
	return strings.Join(names, ", ")
}
