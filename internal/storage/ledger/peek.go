package ledger

import (
	"context"
	"crypto/sha256"
	"errors"
	"os"

	"fleet.vms/internal/storage/state"
)

// Peek returns another configuration's state as it was last saved, with no lock and no write.
// It leaves the journal alone, which may be under an older key, or for its owner's eyes only.
func Peek(ctx context.Context, o Options) (*state.State, error) {
	o.NoLock = true
	l, err := connect(ctx, o, 0)
	if err != nil {
		return nil, err
	}
	defer l.records.close(ctx)
	data, err := l.records.read(ctx)
	if privateRecords := data != nil && errors.Is(err, os.ErrPermission); err != nil && !privateRecords {
		return nil, err
	}
	if err := l.refuseRetired(ctx, sha256.Sum256(data)); err != nil {
		return nil, err
	}
	return l.open(data)
}
