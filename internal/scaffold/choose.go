package scaffold

import (
	"cmp"
	"context"
	"slices"

	"fleet.vms/internal/fault"
)

// usualBridge is the one that Proxmox's installer makes.
const usualBridge = "vmbr0"

// chooseDefaults fills in s.defaults. With nobody to ask it tells all that is wrong at once, to save a run for each.
func (s *setup) chooseDefaults(ctx context.Context) error {
	if err := s.chooseNode(ctx); err != nil {
		return err
	}
	var faults fault.List
	// The image comes first, since a container needs another kind of store than a VM.
	steps := []func(context.Context) error{
		s.chooseImage, s.chooseImageStore, s.chooseDatastore, s.chooseBridge, s.chooseKeys,
	}
	for _, step := range steps {
		err := step(ctx)
		if err != nil && s.Asker != nil {
			return err
		}
		faults.Add(err)
	}
	if len(faults) > 0 {
		return faults.Err()
	}
	return s.checkSomeNodeFits()
}

// nodes returns those that the project's guests may go to.
func (s *setup) nodes() []*node { return s.cluster.usable(s.defaults.Node) }

// place names them for a message.
func (s *setup) place() string {
	if s.defaults.Node == "" {
		return "the cluster"
	}
	return "node " + printable(s.defaults.Node)
}

func (s *setup) chooseNode(ctx context.Context) error {
	choices := []choice{{label: "wherever most memory is free"}}
	for _, n := range s.cluster.usable("") {
		choices = append(choices, choice{value: n.name, note: free(n.freeMemory)})
	}
	names := values(choices[1:])
	take := func(name string) error {
		i := slices.IndexFunc(s.cluster.nodes, func(n *node) bool { return n.name == name })
		const next = "Give --node one of those, or leave it out to have each guest go where most memory is free."
		switch {
		case name == "":
		case i < 0:
			return fault.New(fault.Request, "No such node", "The cluster has no node %q.%s These are online: %s.",
				name, fault.Hint(name, names), listed(names)).Then(next)
		case s.cluster.nodes[i].absent != "":
			return fault.New(fault.Remote, "The node can't be used", "%s %s. These are online: %s.",
				printable(name), s.cluster.nodes[i].absent, listed(names)).Then(next)
		}
		s.defaults.Node = name
		return nil
	}
	if s.Node != "" || s.Asker == nil {
		return take(s.Node)
	}
	return s.menu(ctx, "Which node do new guests go to?", "Node", choices, take)
}

// setting is a default that must be one of the things that the server has.
type setting struct {
	flag, given      string
	question, prompt string
	thing, things    string // as in "store for VMs' disks"
	hidden           string // the next step if the one that is wanted is not there
	choices          []choice
}

// choose takes the flag, or else asks, or else takes the only choice.
func (s *setup) choose(ctx context.Context, of setting, into *string) error {
	names := values(of.choices)
	take := func(name string) error {
		if !slices.Contains(names, name) {
			return fault.New(fault.Request, "No such "+of.thing,
				"%q is no active %s that the token sees on %s.%s These are: %s.",
				name, of.thing, s.place(), fault.Hint(name, names), listed(names)).
				Then("Give %s one of those. Otherwise, %s", of.flag, of.hidden)
		}
		*into = name
		return nil
	}
	switch {
	case len(names) == 0:
		return fault.New(fault.Remote, "No "+of.thing, "The token sees none that is active on %s.", s.place()).
			Then("In Proxmox, %s", of.hidden)
	case of.given != "":
		return take(of.given)
	case s.Asker != nil:
		return s.menu(ctx, of.question, of.prompt, of.choices, take)
	case len(names) > 1:
		return fault.New(fault.Request, "Several "+of.things, "On %s there are: %s.", s.place(), listed(names)).
			Then("Choose one with %s.", of.flag)
	}
	return take(names[0])
}

func (s *setup) chooseDatastore(ctx context.Context) error {
	content, disks := vmDisks, "VMs' disks"
	if s.source.container {
		content, disks = containerDisks, "containers' disks"
	}
	return s.choose(ctx, setting{
		flag: "--datastore", given: s.Datastore, question: "Which store holds their disks?", prompt: "Store",
		thing: "store for " + disks, things: "stores for " + disks, choices: storeChoices(s.nodes(), content),
		hidden: "let a store take the content " + content + ", and grant the token Datastore.Audit and " +
			"Datastore.AllocateSpace on it.",
	}, &s.defaults.Datastore)
}

func (s *setup) chooseBridge(ctx context.Context) error {
	nodes := s.nodes()
	bridges := gather(nodes, func(n *node) []bridge {
		if n.anyBridge {
			return []bridge{{name: cmp.Or(s.Bridge, usualBridge)}}
		}
		return n.bridges
	}, func(b bridge) string { return b.name })
	var choices []choice
	for _, b := range bridges {
		gateway := ""
		if b.first.gateway != "" {
			gateway = "gateway " + b.first.gateway
		}
		c := choice{value: b.name, note: b.note(nodes, b.first.kind, gateway)}
		if b.name == usualBridge { // The default is the first, which a VNet would else be by its name.
			choices = slices.Insert(choices, 0, c)
		} else {
			choices = append(choices, c)
		}
	}
	return s.choose(ctx, setting{
		flag: "--bridge", given: s.Bridge, question: "Which network are they on?", prompt: "Bridge",
		thing: "bridge", things: "bridges", choices: choices,
		hidden: "apply the node's network configuration, and grant the token SDN.Use on the bridge or VNet.",
	}, &s.defaults.Bridge)
}

// fitting returns the nodes that have all that the defaults name.
func (s *setup) fitting() []*node {
	return slices.DeleteFunc(s.nodes(), func(n *node) bool {
		hasStore := slices.ContainsFunc(n.stores, func(st store) bool { return st.name == s.defaults.Datastore })
		hasBridge := slices.ContainsFunc(n.bridges, func(b bridge) bool { return b.name == s.defaults.Bridge })
		hasImage := s.source.nodes == nil || slices.Contains(s.source.nodes, n.name)
		return !hasStore || !hasBridge && !n.anyBridge || !hasImage
	})
}

// checkSomeNodeFits catches defaults that are each on some node, but on none together.
func (s *setup) checkSomeNodeFits() error {
	if len(s.fitting()) > 0 {
		return nil
	}
	wanted := []string{s.defaults.Datastore, s.defaults.Bridge}
	if s.source.nodes != nil {
		wanted = append(wanted, s.source.image)
	}
	return fault.New(fault.Request, "No node fits", "No node that is online has all of %s.", listed(wanted)).
		Then("Choose what one node has. With --node, only that is offered.")
}
