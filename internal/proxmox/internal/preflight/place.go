package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/tofu/addr"
)

// nearTie is how much less free memory than the roomiest node's still counts as the most. Among such
// nodes the first by name is taken, so that a plan and its apply agree although memory in use never stands still.
const nearTie = 512 << 20

// Need is what a guest that is to be made asks of its node.
type Need struct {
	Name      string
	Container bool       `json:"container"`
	Node      string     `json:"node"` // "" for any
	Cores     int        `json:"cores"`
	MemoryMB  int64      `json:"memory_mb"`
	Template  string     `json:"template"` // a name or a VMID
	Cards     []NeedCard `json:"cards"`
	Stores    []string   `json:"stores"`   // for its disks; the first is its own
	Files     []string   `json:"files"`    // that must be there
	Download  string     `json:"download"` // the volume that its image is downloaded to
}

// NeedCard is what one network card asks of a node.
type NeedCard struct {
	Bridge string `json:"bridge"`
	VLAN   int    `json:"vlan"`
}

// Choice is where a guest is to be made, or why nowhere.
type Choice struct {
	Node           string
	Problem        error
	SharedDownload bool
	Template       *Template
}

// Place chooses a node for each need. Each guest counts the memory of those that have their node already.
// It only reads. The review of the plan checks the chosen node again, and in more detail.
func Place(ctx context.Context, provider addr.ProviderConfig, clients Servers, needs []Need) []Choice {
	v := newServer(ctx, provider, clients)
	choices := make([]Choice, len(needs))
	fitting := make([][]api.Node, len(needs))
	var wg sync.WaitGroup
	for i, need := range needs {
		wg.Go(func() { fitting[i], choices[i].Template, choices[i].Problem = v.fitting(ctx, need) })
	}
	wg.Wait()

	// Those with the fewest nodes to choose from go first, and then the largest.
	order := make([]int, len(needs))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(len(fitting[a]), len(fitting[b])), cmp.Compare(needs[b].MemoryMB, needs[a].MemoryMB),
			cmp.Compare(needs[a].Name, needs[b].Name))
	})
	promised := map[string]int64{}
	for _, i := range order {
		if choices[i].Problem != nil {
			continue
		}
		node := roomiest(fitting[i], promised)
		promised[node] += needs[i].MemoryMB << 20
		choices[i].Node = node
		if needs[i].Download != "" {
			store, _ := v.storeOn(ctx, node, parseVolume("", needs[i].Download).store, anyContent)
			choices[i].SharedDownload = store.Shared != 0
		}
	}
	return choices
}

// roomiest returns the node with the most free memory, of some that are sorted by name.
func roomiest(nodes []api.Node, promised map[string]int64) string {
	free := make([]int64, len(nodes))
	for i, node := range nodes {
		free[i] = int64(node.Memory-node.MemoryUsed) - promised[node.Name]
	}
	most := slices.Max(free)
	return nodes[slices.IndexFunc(free, func(bytes int64) bool { return most-bytes < nearTie })].Name
}

// fitting returns the nodes that can take a guest, sorted by name, and its template if it has one.
func (v *server) fitting(ctx context.Context, need Need) ([]api.Node, *Template, error) {
	if v.unusable != nil {
		return nil, nil, cantAsk(need, v.unusable)
	}
	nodes, err := v.nodes(ctx)
	var guests guestIndex
	if err == nil {
		guests, err = v.guestIndex(ctx)
	}
	if err != nil {
		return nil, nil, cantAsk(need, err)
	}
	template, err := v.template(ctx, need, guests)
	if err != nil {
		return nil, nil, err
	}
	// A guest of this name is either imported, and must stay where it is, or makes the review refuse a second one.
	if namesakes := guests.byName[need.Name]; need.Node == "" && len(namesakes) == 1 {
		need.Node = namesakes[0].Node
	}
	if need.Node != "" {
		return []api.Node{{Name: need.Node}}, template, v.checkGiven(ctx, need, nodes)
	}

	nodes = slices.SortedFunc(slices.Values(nodes), func(a, b api.Node) int { return cmp.Compare(a.Name, b.Name) })
	reasons := make([]error, len(nodes))
	var wg sync.WaitGroup
	for i, node := range nodes {
		wg.Go(func() { reasons[i] = v.unfit(ctx, node, need, template) })
	}
	wg.Wait()
	var fit []api.Node
	var lines []string
	for i, node := range nodes {
		if reasons[i] == nil {
			fit = append(fit, node)
		} else {
			lines = append(lines, fmt.Sprintf("%s %v.", node.Name, reasons[i]))
		}
	}
	if len(fit) == 0 {
		return nil, nil, fault.New(fault.Remote, "No node fits", "%s can't be made on any node.\n%s",
			need.Name, strings.Join(lines, "\n")).
			Then("Correct its entry or the defaults, or give a node what it lacks.")
	}
	return fit, template, nil
}

// checkGiven checks, of a node that the guest must be on, the one thing that the review does not: the download.
func (v *server) checkGiven(ctx context.Context, need Need, nodes []api.Node) error {
	i := slices.IndexFunc(nodes, func(node api.Node) bool { return node.Name == need.Node })
	file := parseVolume("", need.Download)
	var why error
	next := "Mend that in Proxmox, or give the guest another node."
	switch {
	case need.Download == "":
		return nil
	case i < 0:
		var names []string
		for _, node := range nodes {
			names = append(names, node.Name)
		}
		why, next = fmt.Errorf("is none of the nodes, which are %s", some(names)), "Correct its node."
	case isDown(nodes[i]):
		why = errors.New("is offline")
	default:
		if _, why = v.storeOn(ctx, need.Node, file.store, file.kind()); why == nil {
			return nil
		}
		next = "Mend that in Proxmox, or name another image_datastore in defaults."
	}
	return fault.New(fault.Remote, "Image can't be downloaded", "%s is to be made on %[2]s, but %[2]s %w.",
		need.Name, need.Node, why).Then("%s", next)
}

func cantAsk(need Need, cause error) error {
	return fault.New(fault.Remote, "No node could be chosen", "To place %s, Proxmox must list its nodes: %w.",
		need.Name, cause).Then("Mend that, and run again.")
}
