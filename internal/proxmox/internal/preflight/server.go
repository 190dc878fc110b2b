package preflight

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/tofu/addr"
)

// server is one provider instance's Proxmox, with the answers that its guests share.
type server struct {
	*api.Client
	provider  addr.ProviderConfig
	unusable  error        // why there is no client
	changes   int          // how many of its guests are checked
	leaving   map[int]bool // the VMIDs that give up their names in this plan
	destroyed map[int]bool // the VMIDs that it destroys

	mu        sync.Mutex
	answers   map[string]func() (any, error)
	lacking   map[string][]string // paths, by privilege
	forbidden map[string]string   // why, by check
	demands   map[string]*demand  // by what is taken
	unread    []string            // the nodes whose guests' names are not known
}

func newServer(ctx context.Context, provider addr.ProviderConfig, clients Servers) *server {
	v := &server{
		provider: provider, leaving: map[int]bool{}, destroyed: map[int]bool{},
		answers: map[string]func() (any, error){}, lacking: map[string][]string{}, forbidden: map[string]string{},
		demands: map[string]*demand{},
	}
	v.Client, v.unusable = clients.Client(ctx, provider)
	return v
}

// once asks a question the first time, and gives all later callers the same answer.
func once[T any](v *server, question string, ask func() (T, error)) (T, error) {
	v.mu.Lock()
	if v.answers[question] == nil {
		v.answers[question] = sync.OnceValues(func() (any, error) { return ask() })
	}
	answer := v.answers[question]
	v.mu.Unlock()
	value, err := answer()
	typed, _ := value.(T)
	return typed, err
}

func (v *server) name() string {
	if key, ok := v.provider.Key.AsString(); ok {
		return fmt.Sprintf("server %q", key)
	}
	return v.Endpoint()
}

func (v *server) nodes(ctx context.Context) ([]api.Node, error) {
	return once(v, "nodes", func() ([]api.Node, error) { return v.Nodes(ctx) })
}

// guestIndex is the guests of a server that the token can see.
type guestIndex struct {
	byID   map[int]api.Listed
	byName map[string][]api.Listed // in lower case
	silent map[string]error        // by node
}

// guestIndex takes names from each node, since the cluster's own list has none for
// a new guest and an old one for a guest just renamed. That list stands in
// only for a node that does not answer.
func (v *server) guestIndex(ctx context.Context) (guestIndex, error) {
	return once(v, "guests", func() (guestIndex, error) {
		c := guestIndex{byID: map[int]api.Listed{}, byName: map[string][]api.Listed{}, silent: map[string]error{}}
		nodes, err := v.nodes(ctx)
		if err != nil {
			return c, err
		}
		cluster, err := v.Resources(ctx)
		if err != nil {
			return c, err
		}
		lists, errs := make([][]api.Listed, len(nodes)), make([]error, len(nodes))
		var wg sync.WaitGroup
		for i, node := range nodes {
			wg.Go(func() { lists[i], errs[i] = v.guestsOn(ctx, node, cluster) })
		}
		wg.Wait()
		for i, node := range nodes {
			if errs[i] != nil {
				c.silent[node.Name] = errs[i]
			}
			for _, g := range lists[i] {
				name := strings.ToLower(string(g.Name))
				c.byID[int(g.VMID)], c.byName[name] = g, append(c.byName[name], g)
			}
		}
		return c, nil
	})
}

func (v *server) guestsOn(ctx context.Context, node api.Node, cluster []api.Listed) ([]api.Listed, error) {
	stale := slices.DeleteFunc(slices.Clone(cluster), func(g api.Listed) bool { return g.Node != node.Name })
	var vms, containers []api.Listed
	err := errors.New("it is offline")
	if !isDown(node) {
		vms, err = v.VMs(ctx, node.Name)
	}
	if err == nil && slices.ContainsFunc(stale, func(g api.Listed) bool { return g.Ref().Container }) {
		containers, err = v.Containers(ctx, node.Name)
	}
	if err == nil {
		return append(vms, containers...), nil
	}
	if slices.ContainsFunc(stale, func(g api.Listed) bool { return g.Name == "" }) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.unread = append(v.unread, node.Name)
	}
	return stale, err
}

// isDown leaves a node whose status is unknown to answer for itself.
func isDown(node api.Node) bool { return node.Status == "offline" }

// skipped records a check that was not made.
func (v *server) skipped(check string, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	why := err.Error()
	if e, ok := errors.AsType[*api.Error](err); ok {
		why = e.Reason
	}
	if earlier, ok := v.forbidden[check]; !ok || why < earlier { // whichever guest came first, the text is the same
		v.forbidden[check] = why
	}
}

// unseen records a check for which Proxmox gave an answer, but left out what the token may not see.
func (v *server) unseen(check, privilege, path string) {
	v.skipped(check, fmt.Errorf("to see that, the token needs %s on %s", privilege, path))
}

func (v *server) lacks(privilege, path string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lacking[privilege] = append(v.lacking[privilege], path)
}

// serverWarnings returns one warning for all that the tokens lack,
// and for each server what it is short of, and the names that could not be read.
func serverWarnings(servers []*server) fault.List {
	var warnings fault.List
	var lines []string
	for _, v := range servers {
		for _, privilege := range slices.Sorted(maps.Keys(v.lacking)) {
			lines = append(lines, fmt.Sprintf("On %s, this plan needs %s on %s.",
				v.name(), privilege, some(v.lacking[privilege])))
		}
		for _, check := range slices.Sorted(maps.Keys(v.forbidden)) {
			lines = append(lines, fmt.Sprintf("On %s, %s could not be checked: %s.",
				v.name(), check, v.forbidden[check]))
		}
		warnings = append(warnings, v.shortages()...)
		if len(v.unread) > 0 {
			warnings = append(warnings, fault.New(fault.Remote, "Names were not all checked",
				"On %s, the guests of %s could not be listed, so a new VM may share its name with one of them.",
				v.name(), some(v.unread)).
				Then("Look for such a twin when the node is back."))
		}
	}
	if len(lines) > 0 {
		warnings = append(warnings, fault.New(fault.Remote, "The token seems to lack privileges",
			"%s", strings.Join(lines, "\n")).
			Then("Grant them to the token, and to its user if the token is privilege-separated. "+
				"Without them a change may fail halfway."))
	}
	return warnings
}

// some lists the first few distinct items, in order.
func some(items []string) string {
	const shown = 6
	items = slices.Compact(slices.Sorted(slices.Values(items)))
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}
