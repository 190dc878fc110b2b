package ledger_test

import (
	"context"
	"errors"
	"slices"

	"fleet.vms/internal/storage/store"
)

// link is a real place, reached through a node's breakable connection.
type link struct {
	store.Location
	node *node
}

func (l link) Try(ctx context.Context, access store.Access) (store.Store, error) {
	l.node.mu.Lock()
	defer l.node.mu.Unlock()
	if l.node.down {
		return nil, store.ErrLost
	}
	s, err := l.Location.Try(ctx, access)
	if err != nil {
		return nil, err
	}
	l.node.open = append(l.node.open, s)
	return linked{s, l.node}, nil
}

type linked struct {
	store.Store
	node *node
}

func (l linked) call(call func() error) error {
	l.node.mu.Lock()
	defer l.node.mu.Unlock()
	if !slices.Contains(l.node.open, l.Store) {
		return store.ErrLost
	}
	return call()
}

func (l linked) write(name string, write func() error) error {
	n := l.node
	return l.call(func() (err error) {
		if name == "state" && n.noSaves {
			return errors.New("no space left")
		}
		n.writes = append(n.writes, name)
		if len(n.writes) != n.breakAt {
			return write()
		}
		if n.arrives {
			err = write()
		}
		n.drop()
		return errors.Join(store.ErrLost, err)
	})
}

func (l linked) Write(ctx context.Context, data []byte) error {
	return l.write("state", func() error { return l.Store.Write(ctx, data) })
}

func (l linked) Append(ctx context.Context, name string, entry []byte) error {
	return l.write(name, func() error { return l.Store.Append(ctx, name, entry) })
}

func (l linked) Put(ctx context.Context, name string, entry []byte) error {
	return l.write(name, func() error { return l.Store.Put(ctx, name, entry) })
}

func (l linked) Check(ctx context.Context) error {
	return l.call(func() error { return l.Store.Check(ctx) })
}

func (l linked) Prepare(ctx context.Context) error {
	return l.call(func() error { return l.Store.Prepare(ctx) })
}

func (l linked) Close(ctx context.Context) {
	_ = l.call(func() error {
		l.Store.Close(ctx)
		return nil
	})
}
