package pvesim

import "slices"

const (
	loginPath = "/access/ticket"
	vmPath    = "/nodes/{node}/qemu/{vmid}"
	ctPath    = "/nodes/{node}/lxc/{vmid}"
	storePath = "/nodes/{node}/storage/{store}"
)

var routes = slices.Concat([]route{
	on("GET", "/version", (*Server).version),
	on("POST", loginPath, (*Server).login),
	on("GET", "/access/permissions", (*Server).permissions),
	on("GET", "/cluster/resources", (*Server).resources),
	on("GET", "/cluster/nextid", (*Server).nextID),
	on("GET", "/cluster/ha/resources", (*Server).listHA),
	on("POST", "/cluster/ha/resources", (*Server).addHA),
	on("GET", "/cluster/ha/resources/{sid}", (*Server).readHA),
	on("DELETE", "/cluster/ha/resources/{sid}", (*Server).removeHA),
	on("POST", "/cluster/ha/resources/{sid}/migrate", (*Server).migrateHA),
	on("GET", "/pools", (*Server).listPools),
	on("GET", "/pools/{pool}", (*Server).readPool),
	on("PUT", "/pools", (*Server).updatePool),
	on("PUT", "/pools/{pool}", (*Server).updatePool),
	on("GET", "/nodes", (*Server).listNodes),
	on("GET", "/nodes/{node}/version", (*Server).version),
	on("GET", "/nodes/{node}/status", (*Server).nodeStatus),
	on("GET", "/nodes/{node}/network", (*Server).listInterfaces),
	on("GET", "/nodes/{node}/network/{iface}", (*Server).readInterface),
	on("GET", "/nodes/{node}/tasks", (*Server).listTasks),
	on("GET", "/nodes/{node}/tasks/{upid}/status", (*Server).taskStatus),
	on("GET", "/nodes/{node}/tasks/{upid}/log", (*Server).taskLog),
	on("GET", "/nodes/{node}/storage", (*Server).listStores),
	on("GET", storePath+"/status", (*Server).storeStatus),
	on("GET", storePath+"/content", (*Server).listContent),
	on("GET", storePath+"/content/{volume}", (*Server).readVolume),

	on("POST", "/nodes/{node}/qemu", (*Server).createVM),
	on("PUT", vmPath+"/config", onGuest(VM, "", (*Server).updateVM)),
	on("POST", vmPath+"/config", onGuest(VM, "", (*Server).updateVMInTask)),
	on("GET", vmPath+"/cloudinit", onGuest(VM, "VM.Audit", (*Server).readCloudInit)),
	on("PUT", vmPath+"/cloudinit", onGuest(VM, "VM.Config.Cloudinit", (*Server).rebuildCloudInit)),
	on("POST", vmPath+"/agent/ping", onGuest(VM, "", (*Server).agentPing)),
	on("GET", vmPath+"/agent/network-get-interfaces", onGuest(VM, "", (*Server).agentInterfaces)),

	on("POST", "/nodes/{node}/lxc", (*Server).createContainer),
	on("PUT", ctPath+"/config", onGuest(Container, "", (*Server).updateContainer)),
	on("GET", ctPath+"/interfaces", onGuest(Container, "VM.Audit", (*Server).containerInterfaces)),
}, guestRoutes(VM, vmPath), guestRoutes(Container, ctPath), diskRoutes())

// guestRoutes are those that VMs and containers share.
func guestRoutes(kind Type, path string) []route {
	return []route{
		on("GET", "/nodes/{node}/"+string(kind), func(s *Server, c *call) (any, error) {
			return s.listGuests(c, kind), nil
		}),
		on("GET", path+"/config", onGuest(kind, "VM.Audit", (*Server).readConfig)),
		on("GET", path+"/pending", onGuest(kind, "VM.Audit", (*Server).readPending)),
		on("GET", path+"/status/current", onGuest(kind, "VM.Audit", (*Server).readStatus)),
		on("POST", path+"/status/start", onGuest(kind, "VM.PowerMgmt", (*Server).start)),
		on("POST", path+"/status/shutdown", onGuest(kind, "VM.PowerMgmt", (*Server).shutdown)),
		on("POST", path+"/status/stop", onGuest(kind, "VM.PowerMgmt", (*Server).stop)),
		on("POST", path+"/status/reboot", onGuest(kind, "VM.PowerMgmt", (*Server).reboot)),
	}
}

// onGuest checks the privilege before it looks for the guest, so that a 403
// does not tell whether the guest exists.
func onGuest(kind Type, privilege string, handle func(*Server, *call, *Guest) (any, error)) handler {
	return func(s *Server, c *call) (any, error) {
		id, err := checkVMID("vmid", c.vars["vmid"])
		if err != nil {
			return nil, err
		}
		if privilege != "" {
			if err := s.need(c, guestPath(id), privilege); err != nil {
				return nil, err
			}
		}
		g := s.guests[id]
		if g == nil || g.Type != kind || g.Node != c.vars["node"] {
			return nil, noConfig(kind, c.vars["node"], id)
		}
		return handle(s, c, g)
	}
}
