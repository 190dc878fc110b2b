package project

import (
	"context"
	"path/filepath"

	"fleet.vms/internal/checkout"
	"fleet.vms/internal/tofu/config"
)

func (p *Project) moduleFetcher(ctx context.Context) config.Fetcher {
	trees := map[[2]string]*checkout.Tree{}
	return func(source string) (string, error) {
		url, ref, subdir, ok := checkout.ParseModuleSource(source)
		if !ok {
			return "", nil
		}
		key := [2]string{url, ref}
		if trees[key] == nil {
			tree, err := p.clone(ctx, checkout.Options{URL: url, Version: ref, Home: p.Request.RepoURL})
			if err != nil {
				return "", err
			}
			trees[key] = tree
		}
		return filepath.Join(trees[key].Dir, subdir), nil
	}
}
