package pvesim

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

func (s *Server) version(*call) (any, error) {
	if s.options.Major == 8 {
		return object{"version": "8.4.1", "release": "8.4", "repoid": "00000000"}, nil
	}
	return object{"version": "9.2.11", "release": "9.2", "repoid": "00000000"}, nil
}

// nextID sees every guest, hidden or not, and reserves nothing.
func (s *Server) nextID(c *call) (any, error) {
	asked, ok := c.Params["vmid"]
	if !ok {
		return strconv.Itoa(s.freeID()), nil
	}
	id, err := checkVMID("vmid", asked)
	if err != nil {
		return nil, err
	}
	if s.guests[id] != nil {
		return nil, badParam("vmid", "VM %d already exists", id)
	}
	return asked, nil
}

func (s *Server) freeID() int {
	id := 100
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

func (g *Guest) takeSample() { g.sampled = sample{g.listedName(), g.status(), g.isTemplate()} }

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
	Storage  string `json:"storage,omitempty"`
}

func (s *Server) resources(c *call) (any, error) {
	kind := c.Params["type"]
	if !slices.Contains([]string{"", "vm", "node", "storage", "sdn"}, kind) {
		return nil, badParam("type",
			"value '%s' does not have a value in the enumeration 'vm, storage, node, sdn'", kind)
	}
	s.poll()
	key := listingKey{c.account, kind}
	if s.listings[key] == nil {
		s.listings[key] = encode(s.resourceRows(c, kind))
	}
	return s.listings[key], nil
}

func (s *Server) resourceRows(c *call, kind string) []resourceRow {
	rows := []resourceRow{}
	if kind == "" || kind == "vm" {
		for _, g := range s.sortedGuests() {
			if s.holds(c, guestPath(g.VMID), "VM.Audit") {
				rows = append(rows, g.resourceRow())
			}
		}
	}
	for _, name := range s.options.Nodes {
		if kind == "" || kind == "node" {
			rows = append(rows, resourceRow{
				ID: "node/" + name, Type: "node", Node: name, Status: s.nodes[name].status(),
			})
		}
		for _, store := range slices.Sorted(maps.Keys(s.stores)) {
			if (kind == "" || kind == "storage") && s.holds(c, "/storage/"+store, "Datastore.Audit") {
				rows = append(rows, resourceRow{
					ID: "storage/" + name + "/" + store, Type: "storage", Node: name,
					Status: "available", Storage: store,
				})
			}
		}
	}
	return rows
}

func (g *Guest) resourceRow() resourceRow {
	row := resourceRow{
		ID: string(g.Type) + "/" + strconv.Itoa(g.VMID), Type: string(g.Type), Node: g.Node, VMID: g.VMID,
		Name: g.sampled.name, Status: g.sampled.status, Template: bit(g.sampled.template),
		Tags: g.Config["tags"], Lock: g.Config["lock"], Pool: g.Pool,
	}
	if row.Status == "" {
		row.Status = "unknown"
	}
	if g.HA {
		row.HAState = g.haState()
	}
	return row
}
