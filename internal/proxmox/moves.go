package proxmox

import (
	"fmt"
	"slices"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// DoubtfulMoves describes each change of node that may be no one's wish. A configuration that looks
// up where a guest runs has read that at another moment than the refresh, and HA may have moved
// the guest in between. Such a move is real only if the next plan has it too.
func DoubtfulMoves(p *plan.Plan) (moves []string) {
	isData := func(c *plan.Change) bool { return c.Addr.Resource.Mode == addr.Data }
	for _, c := range p.Changes {
		if !guest.Is(c.Addr.Resource) || c.Action != plan.Update && c.Action != plan.Replace {
			continue
		}
		from, to := guest.Of(c.Before).Get("node_name").Text(), guest.Of(c.After).Get("node_name").Text()
		if from != to && to != "" && slices.ContainsFunc(c.Needs, isData) {
			moves = append(moves, fmt.Sprintf("%s from %s to %s", c.Addr, from, to))
		}
	}
	return moves
}
