package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (s *Server) version(*call) (any, error) {
	if s.options.Major == 8 {
		return object{"version": "8.4.16", "release": "8.4", "repoid": "00000000"}, nil
	}
	return object{"version": "9.1.4", "release": "9.1", "repoid": "00000000"}, nil
}

// nextID sees every guest, hidden or not, and reserves nothing.
func (s *Server) nextID(c *call) (any, error) {
	asked, ok := c.Params["vmid"]
	if !ok {
		id := s.freeID()
		if end := cmp.Or(s.options.NextID.Upper, 1_000_000); id >= end {
			return nil, fmt.Errorf("unable to get any free VMID in range [%d, %d]", s.lowestID(), end)
		}
		return strconv.Itoa(id), nil
	}
	if s.guests[c.VMID] != nil {
		return nil, badParam("vmid", "VM %d already exists", c.VMID)
	}
	return asked, nil
}

// clusterOptions shows the range of VMIDs only to who may audit the whole datacenter.
func (s *Server) clusterOptions(c *call) (any, error) {
	bounds := object{}
	for name, bound := range map[string]int{"lower": s.options.NextID.Lower, "upper": s.options.NextID.Upper} {
		if bound != 0 {
			bounds[name] = strconv.Itoa(bound)
		}
	}
	if len(bounds) == 0 || !s.holds(c, "/", "Sys.Audit") {
		return object{}, nil
	}
	return object{"next-id": bounds}, nil
}

func (s *Server) lowestID() int { return cmp.Or(s.options.NextID.Lower, 100) }

func (s *Server) freeID() int {
	id := s.lowestID()
	for s.guests[id] != nil {
		id++
	}
	return id
}

func (s *Server) sortedGuests() []*Guest {
	return slices.SortedFunc(maps.Values(s.guests), func(a, b *Guest) int { return a.VMID - b.VMID })
}

// sample is what the status daemon last saw of a guest.
type sample struct {
	name, status string
	template     bool
}

const (
	pollInterval = 10 * time.Second
	sampleExpiry = 5 * time.Minute
)

func (g *Guest) takeSample() { g.sampled = sample{g.listedName(), g.qemuStatus(), g.isTemplate()} }

// poll is a round of the status daemon, if one is due.
func (s *Server) poll() {
	if time.Since(s.polled) < pollInterval {
		return
	}
	s.polled = time.Now()
	clear(s.listings)
	for _, g := range s.guests {
		if n := s.nodes[g.Node]; n.up() {
			g.takeSample()
		} else if time.Since(n.downSince) > sampleExpiry {
			g.sampled = sample{}
		}
	}
}

// The provider asks for the whole list once for each VM, so it is kept until something changes.
type (
	listingKey struct {
		account *account
		kind    string
	}
	listing = encoded
)

type resourceRow struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Node     string `json:"node"`
	Status   string `json:"status"`
	VMID     int    `json:"vmid,omitempty"`
	Name     string `json:"name,omitempty"`
	Template int    `json:"template"`
	Tags     string `json:"tags,omitempty"`
	Lock     string `json:"lock,omitempty"`
	Pool     string `json:"pool,omitempty"`
	HAState  string `json:"hastate,omitempty"`
}

func (s *Server) resources(c *call) (any, error) {
	kind := c.Params["type"]
	s.poll()
	key := listingKey{c.account, kind}
	if s.listings[key] == nil {
		s.listings[key] = encode(s.resourceRows(c, kind))
	}
	return s.listings[key], nil
}

func (s *Server) resourceRows(c *call, kind string) []any {
	rows := []any{}
	for _, name := range sortedKeys(s.pools) {
		if kind == "" && s.holds(c, "/pool/"+name, "Pool.Audit") {
			rows = append(rows, object{"id": "/pool/" + name, "type": "pool", "pool": name})
		}
	}
	for _, g := range s.sortedGuests() {
		if (kind == "" || kind == "vm") && s.holds(c, guestPath(g.VMID), "VM.Audit") {
			rows = append(rows, g.resourceRow(g.Pool != "" && s.holds(c, "/pool/"+g.Pool, "Pool.Audit")))
		}
	}
	for _, name := range s.options.Nodes {
		for _, row := range s.nodeResources(c, name) {
			if kind == "" || kind == row["type"] {
				rows = append(rows, row)
			}
		}
	}
	return rows
}

// nodeResources are the node itself, its stores, and the zone of its plain bridges.
func (s *Server) nodeResources(c *call, name string) []object {
	rows := []object{s.nodeRow(c, name)}
	for _, id := range sortedKeys(s.stores) {
		if !s.stores[id].isEnabledOn(name) || !s.holds(c, "/storage/"+id, "Datastore.Audit") {
			continue
		}
		store := s.describeStore(s.stores[id], name)
		status := "available"
		if store["active"] == 0 || !s.nodes[name].up() {
			status = "unknown"
		}
		rows = append(rows, object{
			"id": "storage/" + name + "/" + id, "type": "storage", "node": name, "storage": id, "status": status,
			"plugintype": store["type"], "content": store["content"], "shared": store["shared"],
			"maxdisk": store["total"], "disk": store["used"],
		})
	}
	zone := object{"id": "network/" + name + "/zone/localnetwork", "type": "network", "node": name, "status": "ok"}
	if s.options.Major == 8 {
		zone["id"], zone["type"] = "sdn/"+name+"/localnetwork", "sdn"
	}
	if s.holds(c, strings.TrimSuffix(localZone, "/"), "SDN.Audit") {
		rows = append(rows, zone)
	}
	return rows
}

func (g *Guest) resourceRow(withPool bool) resourceRow {
	row := resourceRow{
		ID: string(g.Type) + "/" + strconv.Itoa(g.VMID), Type: string(g.Type), Node: g.Node, VMID: g.VMID,
		Name: g.sampled.name, Status: g.sampled.status, Template: bit(g.sampled.template),
		Tags: g.Config["tags"], Lock: g.Config["lock"],
	}
	if withPool {
		row.Pool = g.Pool
	}
	if row.Status == "" {
		row.Status = "unknown"
	}
	if g.isManaged() {
		row.HAState = g.haState()
	}
	return row
}
