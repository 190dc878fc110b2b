package project

import (
	"context"
	"os"
	"path/filepath"

	"fleet.vms/collection"
	"fleet.vms/internal/checkout"
	"fleet.vms/internal/fault"
	"fleet.vms/internal/request"
	"fleet.vms/internal/storage/store"
)

// load brings the configuration onto the disk and reads it.
func (p *Project) load(ctx context.Context) (err error) {
	p.Log.Doing("fetching the configuration")
	switch req := p.Request; {
	case req.Starter:
		err = p.unpackStarter()
	case req.ConfigDir != "":
		p.top = req.ConfigDir
		if !request.Exists(p.top) {
			err = fault.New(fault.Request, "Configuration not found",
				"vms_config_dir names %s, which does not exist.", p.top).Then("Correct the path.")
		}
	default:
		var tree *checkout.Tree
		tree, err = p.clone(ctx, checkout.Options{URL: req.RepoURL, Version: req.RepoVersion})
		if err == nil {
			p.top, p.Commit = tree.Dir, tree.Commit
			p.Say("Configuration at commit " + tree.Commit)
		}
	}
	if err != nil {
		return err
	}
	p.Request.ProjectDir = p.Request.RootModule(p.top)
	dir := filepath.Join(p.top, p.Request.ProjectDir)
	p.workspace, err = store.Workspace(dir)
	if err == nil {
		p.Config, err = p.loadConfig(ctx, dir)
	}
	return err
}

// unpackStarter gives the starter a folder, since a provider needs one to run in.
func (p *Project) unpackStarter() (err error) {
	p.top, err = os.MkdirTemp("", "fleet-vms-starter-")
	if err == nil {
		p.cleanups = append(p.cleanups, func() { _ = os.RemoveAll(p.top) })
		err = os.CopyFS(p.top, collection.Starter)
	}
	if err != nil {
		return fault.New(fault.Environment, "The starter cannot be unpacked", "%w.", err).
			Then("Check that TMPDIR can be written to.")
	}
	return nil
}

func (p *Project) clone(ctx context.Context, o checkout.Options) (*checkout.Tree, error) {
	p.Masker.Add(checkout.Secrets(o.URL)...)
	o.Dir, o.Progress, o.Warn = p.Request.LocalCheckout, p.Say, p.Warn
	tree, err := checkout.Clone(ctx, o)
	if err == nil {
		p.cleanups = append(p.cleanups, func() { _ = tree.Close() })
	}
	return tree, err
}
