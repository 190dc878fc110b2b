package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// diskRoute is a route about a guest's disks or snapshots. Proxmox checks the privilege,
// then the parameters, and only then, at a point that differs by route, looks for the guest.
type diskRoute struct {
	method, path string
	privileges   string // any one will do
	params       routeParams
	looksLate    bool // the handler, or its task, finds out that there is no such guest
	handle       func(*Server, *call, *Guest) (any, error)
}

// routeParams holds the check of each parameter that a route takes. A required one has a ! after its name.
type routeParams map[string]func(string) error

var snapshotRoutes = []diskRoute{
	{"GET", "/snapshot", "VM.Audit", nil, false, (*Server).listSnapshots},
	{"POST", "/snapshot", "VM.Snapshot",
		routeParams{"snapname!": checkSnapshotName, "vmstate": zeroOrOne, "description": anyText},
		true, (*Server).createSnapshot},
	{"GET", "/snapshot/{snapname}/config", "VM.Snapshot VM.Snapshot.Rollback VM.Audit",
		routeParams{"snapname": checkSnapshotName}, false, (*Server).readSnapshot},
	{"PUT", "/snapshot/{snapname}/config", "VM.Snapshot",
		routeParams{"snapname": checkSnapshotName, "description": anyText}, false, (*Server).describeSnapshot},
	{"POST", "/snapshot/{snapname}/rollback", "VM.Snapshot VM.Snapshot.Rollback",
		routeParams{"snapname": checkSnapshotName, "start": zeroOrOne}, true, (*Server).rollback},
	{"DELETE", "/snapshot/{snapname}", "VM.Snapshot",
		routeParams{"snapname": checkSnapshotName, "force": zeroOrOne}, true, (*Server).deleteSnapshot},
	{"GET", "/feature", "VM.Audit",
		routeParams{"feature!": amongWords("snapshot clone copy"), "snapname": checkSnapshotName},
		true, (*Server).readFeature},
}

var vmDiskRoutes = []diskRoute{
	{"PUT", "/resize", "VM.Config.Disk", routeParams{
		"disk!": amongWords(driveNames(false)), "size!": checkNewSize, "digest": checkDigestLength, "skiplock": zeroOrOne,
	}, true, (*Server).resize},
	{"POST", "/move_disk", "VM.Config.Disk", routeParams{
		"disk!": amongWords(driveNames(true)), "storage": checkStoreName, "format": amongWords("raw qcow2 vmdk"),
		"delete": zeroOrOne, "digest": checkDigestLength, "bwlimit": checkBandwidth,
		"target-vmid": checkGuestID, "target-disk": amongWords(driveNames(true)), "target-digest": checkDigestLength,
	}, true, (*Server).moveDisk},
	{"POST", "/template", "VM.Allocate",
		routeParams{"disk": amongWords(driveNames(false))}, false, (*Server).makeTemplate},
	{"POST", "/clone", "VM.Clone", routeParams{
		"newid!": checkGuestID, "name": checkDNSName, "description": anyText, "pool": anyText,
		"snapname": checkSnapshotName, "storage": checkStoreName, "format": amongWords("raw qcow2 vmdk"),
		"full": zeroOrOne, "target": anyText, "bwlimit": checkBandwidth,
	}, true, (*Server).clone},
	{"POST", "/migrate", "VM.Migrate", routeParams{
		"target!": anyText, "online": zeroOrOne, "force": zeroOrOne, "with-local-disks": zeroOrOne,
		"targetstorage": anyText, "bwlimit": checkBandwidth, "with-conntrack-state": zeroOrOne,
		"migration_type": amongWords("secure insecure"), "migration_network": anyText,
	}, true, (*Server).migrate},
	{"DELETE", "", "VM.Allocate", routeParams{
		"purge": zeroOrOne, "destroy-unreferenced-disks": zeroOrOne, "skiplock": zeroOrOne,
	}, false, (*Server).destroy},
}

func diskRoutes() []route {
	served := []route{
		on("PUT", ctPath+"/resize", onGuest(Container, "VM.Config.Disk", (*Server).resize)),
		on("DELETE", ctPath, onGuest(Container, "VM.Allocate", (*Server).destroy)),
		on("POST", storePath+"/content", (*Server).createVolume),
		on("DELETE", storePath+"/content/{volume}", (*Server).deleteVolume),
	}
	for _, r := range slices.Concat(vmDiskRoutes, snapshotRoutes) {
		served = append(served, on(r.method, vmPath+r.path, r.handler(VM)))
	}
	for _, r := range snapshotRoutes {
		served = append(served, on(r.method, ctPath+r.path, r.handler(Container)))
	}
	return served
}

func (r diskRoute) handler(kind Type) handler {
	return func(s *Server, c *call) (any, error) {
		id, err := checkVMID("vmid", c.vars["vmid"])
		if err := firstError(err, s.need(c, guestPath(id), strings.Fields(r.privileges)...), r.params.check(c)); err != nil {
			return nil, err
		}
		g := s.guests[id]
		if g == nil || g.Type != kind || g.Node != c.vars["node"] {
			g = &Guest{VMID: id, Type: kind, Node: c.vars["node"]}
		}
		if err := s.checkPresent(g); err != nil && !r.looksLate {
			return nil, err
		}
		return r.handle(s, c, g)
	}
}

// checkPresent refuses the stand-in that a route which looks late gets for a guest that is not there.
func (s *Server) checkPresent(g *Guest) error {
	if s.guests[g.VMID] != g {
		return noConfig(g.Type, g.Node, g.VMID)
	}
	return nil
}

// checkFindable is checkPresent for the routes that first ask whether the guest runs, which words it otherwise.
func (s *Server) checkFindable(g *Guest) error {
	if s.guests[g.VMID] != g {
		return fmt.Errorf("unable to find configuration file for VM %d on node '%s'", g.VMID, g.Node)
	}
	return nil
}

// check names every faulty parameter at once.
func (params routeParams) check(c *call) error {
	faults := map[string]string{}
	unknown := without(c.Params, pathParams...)
	for marked, check := range params {
		name, required := strings.CutSuffix(marked, "!")
		value, sent := c.Params[name]
		delete(unknown, name)
		if sent || c.vars[name] != "" {
			if err := check(cmp.Or(c.vars[name], value)); err != nil {
				faults[name] = err.Error()
			}
		} else if required {
			faults[name] = "property is missing and it is not optional"
		}
	}
	for name := range unknown {
		faults[name] = "property is not defined in schema and the schema does not allow additional properties"
	}
	if len(faults) > 0 {
		return &refusal{http.StatusBadRequest, "Parameter verification failed.", faults}
	}
	return nil
}

// driveNames lists a VM's drives in the order in which a refusal does.
func driveNames(withUnused bool) string {
	counts := map[string]int{"ide": 4, "scsi": 31, "virtio": 16, "sata": 6, "efidisk": 1, "tpmstate": 1}
	if withUnused {
		counts["unused"] = 256
	}
	var names []string
	for _, bus := range append(slices.Clone(driveFamilies), "unused") {
		for i := range counts[bus] {
			names = append(names, fmt.Sprint(bus, i))
		}
	}
	return strings.Join(names, " ")
}

func anyText(string) error { return nil }

func amongWords(words string) func(string) error {
	return func(value string) error { return checkEnum(value, words) }
}

func zeroOrOne(value string) error {
	if value != "0" && value != "1" {
		return fmt.Errorf("type check ('boolean') failed - got '%s'", value)
	}
	return nil
}

func checkBandwidth(value string) error { return checkRange(value, 0, math.MaxInt) }

func checkGuestID(value string) error {
	if _, err := checkVMID("id", value); err != nil {
		return errors.New(refusalOf(err).params["id"])
	}
	return nil
}

func checkDigestLength(value string) error {
	if len(value) > 40 {
		return errors.New("value may only be 40 characters long")
	}
	return nil
}

func checkNewSize(value string) error {
	if _, ok := parseSize(strings.TrimPrefix(value, "+")); !ok {
		return errors.New("value does not match the regex pattern")
	}
	return nil
}

func checkStoreName(value string) error {
	switch {
	case len(value) < 2:
		return fmt.Errorf("invalid format - storage ID '%s' cannot be shorter than 2 characters", value)
	case !storeNamePattern.MatchString(value):
		return fmt.Errorf("invalid format - storage ID '%s' contains illegal characters", value)
	}
	return nil
}

var snapshotNamePattern = regexp.MustCompile(`(?i)^[a-z][a-z0-9_-]+$`)

func checkSnapshotName(value string) error {
	switch {
	case !snapshotNamePattern.MatchString(value):
		return fmt.Errorf("invalid format - invalid configuration ID '%s'", value)
	case len(value) > 40:
		return errors.New("value may only be 40 characters long")
	}
	return nil
}
