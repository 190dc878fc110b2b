package project

import (
	"context"
	"path/filepath"

	"fleet.vms/internal/checkout"
	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/config"
)

func (p *Project) moduleFetcher(ctx context.Context) config.Fetcher {
	trees := map[[2]string]*checkout.Tree{}
	return func(remote config.Remote) (config.Fetched, error) {
		url, ref, subdir, ok := checkout.ParseModuleSource(remote.Source)
		if !ok {
			return config.Fetched{}, nil
		}
		if remote.Version != "" {
			return config.Fetched{}, config.NeedlessVersion(remote.Place)
		}
		key := [2]string{url, ref}
		if trees[key] == nil {
			tree, err := p.clone(ctx, checkout.Options{URL: url, Version: ref, Home: p.Request.RepoURL})
			if err != nil {
				faults := fault.All(err)
				for _, f := range faults {
					f.Place = remote.Place
				}
				return config.Fetched{}, faults.Err()
			}
			trees[key] = tree
		}
		return config.Fetched{Dir: filepath.Join(trees[key].Dir, subdir)}, nil
	}
}
