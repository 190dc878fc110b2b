package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"fleet.vms/internal/fault"
)

// The kinds of content that a store can be set up for, in Proxmox's words.
const (
	vmDisks            = "images"
	containerDisks     = "rootdir"
	cloudImages        = "import"
	containerTemplates = "vztmpl"
)

// cluster is what the token sees of a server.
type cluster struct {
	nodes     []*node // by name
	templates []template
}

type node struct {
	name       string
	absent     string // why no guest can go there now; "" if one can
	freeMemory int64  // 0 if the token may not know
	stores     []store
	bridges    []bridge
	anyBridge  bool // it lists no interface at all, as only the simulator does, and takes any bridge
}

// store is one that is active on its node.
type store struct {
	name, kind string
	content    []string
	shared     bool
	free       int64
	volumes    []string // its cloud images and container templates
	unlisted   bool     // those could not be read
}

type bridge struct {
	name, kind    string
	cidr, gateway string // the node's own, if it has them there
}

type template struct {
	vmid       int
	name, node string
}

func (s *setup) readCluster(ctx context.Context, server *server) error {
	grants, err := server.Grants(ctx)
	sees := false
	for _, privileges := range grants {
		sees = sees || len(privileges) > 0
	}
	if err == nil && !sees {
		return fault.New(fault.Remote, "The token has no privileges",
			"Proxmox takes it, but shows it nothing. A token with privilege separation has none of its user's.").
			Then("Give it a role on /, or make it with --privsep 0. %s", tokenGuide)
	}
	members, nodesErr := server.Nodes(ctx)
	templates, templatesErr := server.VMTemplates(ctx)
	if err := cmp.Or(nodesErr, templatesErr); err != nil {
		return unreadable(err)
	}

	s.cluster = &cluster{}
	for _, t := range templates {
		s.cluster.templates = append(s.cluster.templates, template{int(t.VMID), string(t.Name), t.Node})
	}
	failures := make([]error, len(members))
	var reads sync.WaitGroup
	for i, member := range members {
		n := &node{name: member.Name, freeMemory: int64(member.Memory - member.MemoryUsed)}
		s.cluster.nodes = append(s.cluster.nodes, n)
		if member.Status != "online" {
			n.absent = "is " + printable(member.Status)
			continue
		}
		reads.Go(func() { failures[i] = n.read(ctx, server) })
	}
	reads.Wait()
	slices.SortFunc(s.cluster.nodes, func(a, b *node) int { return cmp.Compare(a.name, b.name) })
	slices.SortFunc(s.cluster.templates, func(a, b template) int { return a.vmid - b.vmid })

	if len(s.cluster.usable("")) == 0 {
		return unreadable(cmp.Or(cmp.Or(failures...), errors.New("no node is online")))
	}
	if err := errors.Join(failures...); err != nil {
		s.warn(fault.New(fault.Remote, "Part of the cluster does not answer", "%w", err).
			Then("What it holds was not offered or checked."))
	}
	return ctx.Err()
}

func unreadable(err error) error {
	return fault.New(fault.Remote, "Can't read the cluster", "%w.", err).
		Then("Check that its nodes are up, and run again.")
}

func (n *node) read(ctx context.Context, server *server) error {
	err := n.readStores(ctx, server)
	if err == nil {
		err = n.readBridges(ctx, server)
	}
	if err != nil {
		n.absent = "does not answer"
		return err
	}
	var failures []error
	for i := range n.stores {
		failures = append(failures, n.stores[i].readVolumes(ctx, server, n.name))
	}
	return errors.Join(failures...)
}

func (n *node) readStores(ctx context.Context, server *server) error {
	stores, err := server.Stores(ctx, n.name)
	for _, st := range stores {
		if st.Active != 0 && (st.Enabled == nil || *st.Enabled != 0) {
			n.stores = append(n.stores, store{
				name: st.Name, kind: st.Type, content: strings.Split(st.Content, ","),
				shared: st.Shared != 0, free: int64(st.Free),
			})
		}
	}
	return err
}

func (n *node) readBridges(ctx context.Context, server *server) error {
	bridges, err := server.Bridges(ctx, n.name)
	for _, b := range bridges {
		if b.Active != 0 {
			n.bridges = append(n.bridges, bridge{name: b.Name, kind: b.Type, cidr: b.CIDR, gateway: b.Gateway})
		}
	}
	if err != nil || len(bridges) > 0 {
		return err
	}
	all, err := server.Interfaces(ctx, n.name)
	n.anyBridge = len(all) == 0
	return err
}

func (st *store) readVolumes(ctx context.Context, server *server, node string) error {
	for _, kind := range []string{cloudImages, containerTemplates} {
		if !st.takes(kind) {
			continue
		}
		volumes, err := server.Content(ctx, node, st.name, kind)
		if err != nil {
			st.unlisted = true
			return err
		}
		for _, v := range volumes {
			// An appliance is content for import too, but holds more than one disk.
			if !strings.HasSuffix(v.ID, ".ova") && !strings.HasSuffix(v.ID, ".ovf") {
				st.volumes = append(st.volumes, v.ID)
			}
		}
	}
	return nil
}

func (st store) takes(content string) bool { return slices.Contains(st.content, content) }

// usable returns the nodes that a guest can go to: all that answer, or only the one of this name.
func (c *cluster) usable(only string) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool {
		return n.absent != "" || only != "" && n.name != only
	})
}

// spread is one thing that several nodes may have, under one name.
type spread[T any] struct {
	name  string
	first T
	nodes []string
}

// gather merges what the nodes have by name. What most nodes have comes first, and then the order is by name.
func gather[T any](nodes []*node, things func(*node) []T, nameOf func(T) string) []spread[T] {
	var all []spread[T]
	for _, n := range nodes {
		for _, thing := range things(n) {
			name := nameOf(thing)
			i := slices.IndexFunc(all, func(s spread[T]) bool { return s.name == name })
			if i < 0 {
				i = len(all)
				all = append(all, spread[T]{name: name, first: thing})
			}
			all[i].nodes = append(all[i].nodes, n.name)
		}
	}
	slices.SortFunc(all, func(a, b spread[T]) int {
		return cmp.Or(len(b.nodes)-len(a.nodes), cmp.Compare(a.name, b.name))
	})
	return all
}

// note describes a thing in a menu, and says where it is unless every one of nodes has it.
func (s spread[T]) note(nodes []*node, words ...string) string {
	if len(s.nodes) < len(nodes) {
		words = append(words, "only on "+strings.Join(s.nodes, " and "))
	}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), ", ")
}

// storesFor returns the nodes' stores that take a kind of content, or all if that is "".
func storesFor(nodes []*node, content string) []spread[store] {
	all := gather(nodes, func(n *node) []store { return n.stores }, func(st store) string { return st.name })
	return slices.DeleteFunc(all, func(st spread[store]) bool { return content != "" && !st.first.takes(content) })
}

func volumesOn(nodes []*node) []spread[string] {
	return gather(nodes, func(n *node) (volumes []string) {
		for _, st := range n.stores {
			volumes = append(volumes, st.volumes...)
		}
		return volumes
	}, func(id string) string { return id })
}

func storeChoices(nodes []*node, content string) []choice {
	var choices []choice
	for _, st := range storesFor(nodes, content) {
		shared := ""
		if st.first.shared {
			shared = "shared"
		}
		choices = append(choices, choice{value: st.name, note: st.note(nodes, st.first.kind, shared, free(st.first.free))})
	}
	return choices
}

func free(bytes int64) string {
	if bytes <= 0 {
		return ""
	}
	return fmt.Sprintf("%.0f GiB free", float64(bytes)/(1<<30))
}
