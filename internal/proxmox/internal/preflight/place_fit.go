package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"fleet.vms/internal/proxmox/internal/api"
)

// unfit returns the first reason why a node can't take a guest, worded to follow the node's name, or nil.
func (v *server) unfit(ctx context.Context, node api.Node, need Need, template *Template) error {
	// A token without Sys.Audit sees no numbers.
	switch {
	case isDown(node):
		return errors.New("is offline")
	case !need.Container && node.CPUs > 0 && need.Cores > int(node.CPUs):
		return fmt.Errorf("has only %d CPUs", node.CPUs)
	case !need.Container && node.Memory > 0 && need.MemoryMB<<20 > int64(node.Memory):
		return fmt.Errorf("has only %d MB of memory", node.Memory>>20)
	}
	for _, name := range need.Stores {
		if _, err := v.storeOn(ctx, node.Name, name, need.content()); err != nil {
			return err
		}
	}
	for _, c := range need.Cards {
		if err := v.bridgeOn(ctx, node.Name, c); err != nil {
			return err
		}
	}
	for _, id := range need.Files {
		if err := v.fileOn(ctx, node.Name, parseVolume("", id)); err != nil {
			return err
		}
	}
	if file := parseVolume("", need.Download); file.store != "" {
		if _, err := v.storeOn(ctx, node.Name, file.store, file.kind()); err != nil {
			return fmt.Errorf("%w, for its image", err)
		}
	}
	if template != nil && template.Node != node.Name {
		return v.reaches(ctx, node.Name, need, template)
	}
	return nil
}

func (n Need) content() string {
	if n.Container {
		return "rootdir"
	}
	return "images"
}

// storeOn returns a store that is ready on a node for a kind of content.
func (v *server) storeOn(ctx context.Context, node, name, content string) (api.Store, error) {
	stores, err := v.stores(ctx, node)
	if err != nil {
		return api.Store{}, fmt.Errorf("does not list its stores: %w", err)
	}
	i := slices.IndexFunc(stores, func(s api.Store) bool { return s.Name == name })
	switch {
	case i < 0 || stores[i].Enabled != nil && *stores[i].Enabled == 0:
		return api.Store{}, fmt.Errorf("shows this token no store %q", name)
	case stores[i].Active == 0:
		return api.Store{}, fmt.Errorf("has the store %q, but not active", name)
	case content != anyContent && !stores[i].Takes(content):
		return api.Store{}, fmt.Errorf("has the store %q, but without the content %q", name, content)
	}
	return stores[i], nil
}

func (v *server) bridgeOn(ctx context.Context, node string, c NeedCard) error {
	bridges, err := v.bridges(ctx, node)
	if err != nil {
		return fmt.Errorf("does not list its bridges: %w", err)
	}
	i := slices.IndexFunc(bridges, func(b api.Interface) bool { return b.Name == c.Bridge })
	if i < 0 {
		if v.standsForAny(ctx, node) {
			return nil
		}
		return fmt.Errorf("shows this token no bridge %q", c.Bridge)
	}
	b := bridges[i]
	portless := b.Ports != nil && *b.Ports == ""
	takesNoTags := b.VNetVLANs != nil && *b.VNetVLANs == 0 || b.Type == "bridge" && b.VLANAware == 0 && portless
	switch {
	case b.Active == 0:
		return fmt.Errorf("has the bridge %q, but not active", c.Bridge)
	case c.VLAN != 0 && takesNoTags, b.VLANAware != 0 && !portless && !carries(string(b.VLANs), c.VLAN):
		return fmt.Errorf("has the bridge %q, but without VLAN %d", c.Bridge, c.VLAN)
	}
	return nil
}

func (v *server) fileOn(ctx context.Context, node string, file volume) error {
	if file.store == "" || inArchive(file) {
		return nil // the configuration or the review tells what is wrong with it
	}
	if _, err := v.storeOn(ctx, node, file.store, file.kind()); err != nil || file.kind() == "" {
		return err
	}
	listed, err := v.content(ctx, node, file.store, file.kind())
	switch {
	case err != nil:
		return fmt.Errorf("does not list the store %q: %w", file.store, err)
	case slices.ContainsFunc(listed, func(have api.Volume) bool { return have.ID == file.id }):
		return nil
	case file.kind() == "snippets" && (v.standsForAny(ctx, node) || !v.seesSnippets(ctx, file.store)):
		return nil
	}
	return fmt.Errorf("does not have %s", file.id)
}

func (v *server) seesSnippets(ctx context.Context, store string) bool {
	held, _ := once(v, "rights on store "+store, func() (api.Privileges, error) {
		return v.Permissions(ctx, "/storage/"+store)
	})
	return held["Datastore.Allocate"]
}
