package pvesim

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Mapping is a cluster-wide name for a device or a folder of the nodes. No node is asked whether it has it.
type Mapping struct {
	Settings Settings `json:"settings,omitempty"`
	Map      []string `json:"map"`
}

// mappingKind is pci, usb or dir.
type mappingKind struct {
	name   string
	fields rules
	entry  schema
}

const pciPath = `[a-f0-9]{4,}:[a-f0-9]{2}:[a-f0-9]{2}(\.[a-f0-9])?`

var (
	vendorAndDevice = matching(`[0-9A-Fa-f]{4}:[0-9A-Fa-f]{4}`)
	described       = rules{"description": atMost(4096)}
	mappingReaders  = []string{"Mapping.Use", "Mapping.Modify", "Mapping.Audit"}

	mappingKinds = []mappingKind{
		{"pci", merge(described, each("mdev live-migration-capable", boolean)), takes(described, rules{
			"node!": nodeName, "id!": vendorAndDevice, "subsystem-id": vendorAndDevice,
			"path!": matching(`(` + pciPath + `;)*` + pciPath), "iommugroup": integer(-unbounded, unbounded),
		})},
		{"usb", described, takes(described, rules{
			"node!": nodeName, "id!": vendorAndDevice, "path": matching(`\d+-\d+(\.\d+)*`),
		})},
		{"dir", described, takes(rules{"node!": nodeName, "path!": matching(`/[^;,=()]+`)})},
	}
)

func mappingRoutes() (all []route) {
	id := rules{"id!": configID}
	for _, k := range mappingKinds {
		at, acl := "/cluster/mapping/"+k.name, "/mapping/"+k.name
		written := merge(id, k.fields, rules{"map!": nil})
		all = append(all,
			on("GET", at, k.list).taking(takes(rules{"check-node": nodeName})),
			on("POST", at, k.create).taking(takes(written)).needing(acl, "Mapping.Modify"),
			on("GET", at+"/{id}", k.read).taking(takes(id)),
			on("PUT", at+"/{id}", k.update).taking(takes(written, editParams)),
			on("DELETE", at+"/{id}", k.remove).taking(takes(id)).needing(acl, "Mapping.Modify"))
	}
	return all
}

// key is where a mapping is kept, and its path in an ACL.
func (k mappingKind) key(id string) string { return "/mapping/" + k.name + "/" + id }

func (k mappingKind) row(s *Server, key string) object {
	row := s.mappings[key].Settings.row("mdev live-migration-capable")
	row["type"], row["map"], row["digest"] = k.name, s.mappings[key].Map, digestOf(s.mappings)
	return row
}

func (k mappingKind) list(s *Server, c *call) (any, error) {
	rows := []object{}
	for _, key := range sortedKeys(s.mappings) {
		if strings.HasPrefix(key, k.key("")) && s.holds(c, key, mappingReaders...) {
			rows = append(rows, merge(k.row(s, key), object{"id": path.Base(key)}))
		}
	}
	return rows, nil
}

func (k mappingKind) read(s *Server, c *call) (any, error) {
	key := k.key(c.vars["id"])
	if err := s.need(c, key, mappingReaders...); err != nil {
		return nil, err
	}
	if _, found := s.mappings[key]; !found {
		return nil, fmt.Errorf("mapping '%s' not found", c.vars["id"])
	}
	return k.row(s, key), nil
}

func (k mappingKind) create(s *Server, c *call) (any, error) {
	id := c.Params["id"]
	if _, found := s.mappings[k.key(id)]; found {
		return nil, fmt.Errorf("create hardware mapping failed: %s ID '%s' already defined", k.name, id)
	}
	return nil, k.save(s, c, k.key(id))
}

func (k mappingKind) update(s *Server, c *call) (any, error) {
	key := k.key(c.vars["id"])
	if err := firstError(s.need(c, key, "Mapping.Modify"), c.checkDigest(digestOf(s.mappings))); err != nil {
		return nil, err
	}
	if _, found := s.mappings[key]; !found {
		return nil, fmt.Errorf("update hardware mapping failed: %s ID '%s' does not exist", k.name, c.vars["id"])
	}
	return nil, k.save(s, c, key)
}

func (k mappingKind) save(s *Server, c *call, key string) error {
	entries := slices.Clone(c.lists["map"])
	for i, entry := range entries {
		place := fmt.Sprintf("map[%d]", i)
		if err := k.entry.check(place, entry); err != nil {
			return badParam(place, "%v", err)
		}
	}
	settings, err := c.edited(s.mappings[key].Settings, k.fields)
	if err == nil {
		s.mappings[key] = Mapping{settings, entries}
	}
	return err
}

func (k mappingKind) remove(s *Server, c *call) (any, error) {
	delete(s.mappings, k.key(c.vars["id"]))
	return nil, nil
}
