package scaffold

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
)

// need is the privileges that the first run takes on one path.
type need struct {
	path       string
	privileges []string
}

// needs returns what it takes to make the example guest.
func (s *setup) needs(mayDownloadAnywhere bool) []need {
	from := s.exampleSource()
	guest := []string{
		"VM.Allocate", "VM.Audit", "VM.PowerMgmt",
		"VM.Config.CPU", "VM.Config.Disk", "VM.Config.Memory", "VM.Config.Network", "VM.Config.Options",
	}
	if !from.container {
		guest = append(guest, "VM.Config.Cloudinit", "VM.Config.HWType")
	}
	needs := []need{
		{"/vms", guest},
		{"/storage/" + s.defaults.Datastore, []string{"Datastore.AllocateSpace", "Datastore.Audit"}},
	}
	if from.template != 0 {
		needs = append(needs, need{"/vms/" + strconv.Itoa(from.template), []string{"VM.Clone"}})
	}
	if from.download && s.defaults.ImageDatastore != "" {
		needs = append(needs, need{"/storage/" + s.defaults.ImageDatastore, []string{"Datastore.AllocateTemplate"}})
	}
	onNode := []string{"Sys.Audit"}
	if from.download && !mayDownloadAnywhere {
		onNode = append(onNode, "Sys.AccessNetwork")
	}
	isVNet := false
	for _, n := range s.fitting() {
		needs = append(needs, need{"/nodes/" + n.name, onNode})
		isVNet = isVNet || slices.ContainsFunc(n.bridges, func(b bridge) bool {
			return b.name == s.defaults.Bridge && b.kind == "vnet"
		})
	}
	if !isVNet { // A VNet's path holds its zone, which a node does not tell.
		needs = append(needs, need{"/sdn/zones/localnetwork/" + s.defaults.Bridge, []string{"SDN.Use"}})
	}
	return needs
}

// checkPrivileges only warns: the project is right, and the token can be mended afterwards.
func (s *setup) checkPrivileges(ctx context.Context, server *server) {
	unchecked := func(err error) {
		s.warn(fault.New(fault.Remote, "The token's privileges were not checked", "%w.", err).
			Then("Make a plan, which tells what it lacks."))
	}
	root, err := server.Permissions(ctx, "/")
	if err != nil {
		unchecked(err)
		return
	}
	var lines, all []string
	for _, n := range s.needs(root["Sys.Audit"] && root["Sys.Modify"]) {
		held, err := server.Permissions(ctx, n.path)
		if err != nil {
			unchecked(err)
			return
		}
		lacking := slices.DeleteFunc(slices.Clone(n.privileges), func(name string) bool { return held[name] })
		if len(lacking) > 0 {
			lines = append(lines, "On "+printable(n.path)+": "+listed(lacking))
			all = append(all, lacking...)
		}
	}
	if len(all) == 0 {
		return
	}
	slices.Sort(all)
	s.warn(fault.New(fault.Remote, "The token lacks privileges that the first run needs", "%s", strings.Join(lines, "\n")).
		Then("Add them to its role, as root on a node: pveum role modify ROLE --append 1 --privs %q",
			strings.Join(slices.Compact(all), " ")))
}
