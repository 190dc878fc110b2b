package pvesim

import (
	"fmt"
	"slices"
	"strings"
)

const (
	loginPath = "/access/ticket"
	vmPath    = "/nodes/{node}/qemu/{vmid}"
	ctPath    = "/nodes/{node}/lxc/{vmid}"
	storePath = "/nodes/{node}/storage/{store}"
)

var routes = slices.Concat([]route{
	on("GET", "/version", (*Server).version).taking(takes()),
	on("POST", loginPath, (*Server).login),
	on("GET", "/access/permissions", (*Server).permissions).taking(takes(each("path userid", nil))),
	on("GET", "/cluster/resources", (*Server).resources).taking(takes(rules{"type": oneOf("vm storage node sdn")})),
	on("GET", "/cluster/options", (*Server).clusterOptions),
	on("GET", "/cluster/nextid", (*Server).nextID).taking(takes(rules{"vmid": vmID})),
	on("GET", "/cluster/replication", (*Server).listReplications).taking(takes()),
	on("GET", "/nodes", (*Server).listNodes).taking(takes()),
	on("GET", "/nodes/{node}/version", (*Server).version).taking(takes()),
	on("GET", "/nodes/{node}/status", (*Server).nodeStatus).taking(takes()),
	on("GET", "/nodes/{node}/network", (*Server).listInterfaces).taking(interfaceListParams),
	on("GET", "/nodes/{node}/network/{iface}", (*Server).readInterface).taking(takes()),
	on("GET", "/nodes/{node}/tasks", (*Server).listTasks).taking(taskListParams),
	on("GET", "/nodes/{node}/tasks/{upid}/status", (*Server).taskStatus).taking(takes()),
	on("GET", "/nodes/{node}/tasks/{upid}/log", (*Server).taskLog).
		taking(takes(each("start limit", wholeNumber), rules{"download": boolean})),
	on("GET", "/nodes/{node}/storage", (*Server).listStores).taking(storeListParams),
	on("GET", storePath+"/status", (*Server).storeStatus).taking(takes()),
	on("GET", storePath+"/content", (*Server).listContent).
		taking(takes(rules{"content": contentKind, "vmid": vmID})),
	on("GET", storePath+"/content/{volume}", (*Server).readVolume).taking(takes()),
	on("POST", storePath+"/upload", (*Server).upload),
	on("POST", storePath+"/download-url", (*Server).download),
	on("POST", storePath+"/oci-registry-pull", (*Server).pullImage).since9(),
	on("GET", "/nodes/{node}/query-url-metadata", (*Server).describeURL),
	on("GET", "/storage/{store}", (*Server).readStore).taking(takes()),

	on("GET", "/nodes/{node}/qemu", listGuests(VM)).taking(takes(rules{"full": boolean})),
	on("POST", "/nodes/{node}/qemu", (*Server).createVM).taking(createParams),
	on("GET", "/nodes/{node}/lxc", listGuests(Container)).taking(takes()),
	on("POST", "/nodes/{node}/lxc", (*Server).createContainer).taking(createContainerParams),
}, served(VM, sharedRoutes, vmRoutes), served(Container, sharedRoutes, containerRoutes, containerCloneRoutes),
	diskRoutes(), nodeSettingRoutes, poolRoutes, haEntryRoutes, haGroupRoutes, haRuleRoutes, firewallRoutes(),
	interfaceRoutes, mappingRoutes(), directoryRoutes, userRoutes)

// guestRoute is a route about one guest. Proxmox checks the privilege, so that a 403 does not tell whether
// the guest exists, then the parameters, and only then, at a point that differs by route, looks for the guest.
type guestRoute struct {
	method, path string
	privileges   string // any one will do
	params       schema
	looksLate    bool // the handler, or its task, finds out that there is no such guest
	handle       func(*Server, *call, *Guest) (any, error)
}

const (
	powerPrivilege   = "VM.PowerMgmt"
	configPrivileges = "VM.Config.Disk VM.Config.CDROM VM.Config.CPU VM.Config.Memory VM.Config.Network " +
		"VM.Config.HWType VM.Config.Options VM.Config.Cloudinit"
)

// sharedRoutes are those that VMs and containers both have.
var sharedRoutes = []guestRoute{
	{"GET", "/config", "VM.Audit", takes(rules{"current": boolean, "snapshot": shortName}), false, (*Server).readConfig},
	{"GET", "/pending", "VM.Audit", takes(), false, (*Server).readPending},
	{"GET", "/status/current", "VM.Audit", takes(), false, (*Server).readStatus},
	{"POST", "/status/start", powerPrivilege, startParams, true, (*Server).start},
	{"POST", "/status/shutdown", powerPrivilege, shutdownParams, true, (*Server).shutdown},
	{"POST", "/status/stop", powerPrivilege, stopParams, true, (*Server).stop},
	{"POST", "/status/reboot", powerPrivilege, takes(rules{"timeout": wholeNumber}), true, (*Server).reboot},
}

var vmRoutes = []guestRoute{
	{"PUT", "/config", configPrivileges, updateParams(VM), true, (*Server).updateGuest},
	{"POST", "/config", configPrivileges, updateParams(VM, taskUpdateRules), true, (*Server).updateInTask},
	{"PUT", "/unlink", "VM.Config.Disk", takes(rules{"idlist!": configIDs, "force": boolean}),
		true, (*Server).updateGuest},
	{"GET", "/cloudinit", "VM.Audit", takes(), false, (*Server).readCloudInit},
	{"PUT", "/cloudinit", "VM.Config.Cloudinit", takes(), false, (*Server).rebuildCloudInit},
	{"POST", "/status/reset", powerPrivilege, takes(rules{"skiplock": boolean}), true, (*Server).reset},
	{"POST", "/status/suspend", powerPrivilege, suspendParams, true, (*Server).suspend},
	{"POST", "/status/resume", powerPrivilege, takes(each("skiplock nocheck", boolean)), true, (*Server).resume},
	{"POST", "/agent/ping", "", takes(), true, (*Server).agentPing},
	{"GET", "/agent/network-get-interfaces", "", takes(), true, (*Server).agentInterfaces},
}

var containerRoutes = []guestRoute{
	{"PUT", "/config", configPrivileges, updateParams(Container), false, (*Server).updateContainer},
	{"GET", "/interfaces", "VM.Audit", takes(), false, (*Server).containerInterfaces},
}

func served(kind Type, lists ...[]guestRoute) (all []route) {
	for _, r := range slices.Concat(lists...) {
		all = append(all, on(r.method, "/nodes/{node}/"+string(kind)+"/{vmid}"+r.path, r.handler(kind)))
	}
	return all
}

func (r guestRoute) handler(kind Type) handler {
	return func(s *Server, c *call) (any, error) {
		if r.privileges != "" {
			if err := s.need(c, "/vms/"+c.vars["vmid"], strings.Fields(r.privileges)...); err != nil {
				return nil, err
			}
		}
		if err := c.checkParams(r.params); err != nil {
			return nil, err
		}
		g := s.guests[c.VMID]
		if g == nil || g.Type != kind || g.Node != c.vars["node"] {
			g = &Guest{VMID: c.VMID, Type: kind, Node: c.vars["node"]}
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
