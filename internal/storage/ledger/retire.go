package ledger

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/seal"
)

// ErrRetired is the cause of the fault that opening a migrated state gives.
var ErrRetired = errors.New("the state was migrated elsewhere")

// retirement marks one content of a state as no longer in use.
type retirement struct {
	Format int       `json:"format"`
	To     string    `json:"to"`
	Who    string    `json:"who"`
	Time   time.Time `json:"time"`
}

// The mark is named for the stored bytes, so it lapses as soon as anything rewrites them.
func retiredName(sum [sha256.Size]byte) string { return fmt.Sprintf("%s%x", retiredPrefix, sum[:16]) }

// Retired reports whether the stored state was migrated elsewhere.
func (l *Ledger) Retired() bool {
	l.saving.Lock()
	defer l.saving.Unlock()
	return len(l.records.list(retiredName(l.stored.sum))) > 0
}

func (l *Ledger) refuseRetired(ctx context.Context, sum [sha256.Size]byte) error {
	name := retiredName(sum)
	if l.AllowRetired || len(l.records.list(name)) == 0 {
		return nil
	}
	f := fault.New(fault.State, "The state is retired", "The state in %s was migrated elsewhere.", l.Location)
	if r := (retirement{}); l.getRecord(ctx, name, &r) == nil {
		f.Detail = fmt.Sprintf("The state in %s was migrated to %s by %s on %s.",
			l.Location, r.To, r.Who, r.Time.Format("2006-01-02 15:04 UTC"))
	}
	f.Cause = ErrRetired
	return f.Then("Choose the other backend, with vms_backend or vms_backend_config. " +
		"To come back here, run fleet-vms state migrate the other way.")
}

// adviseIfRetired explains why a retired state does not open: no rekey reaches it.
func (l *Ledger) adviseIfRetired(err error) error {
	if !l.Retired() || !errors.Is(err, seal.ErrWrongKey) && !errors.Is(err, seal.ErrNoMethod) {
		return err
	}
	return fault.All(err)[0].Then("That state is retired, and keeps the key that it had when it was migrated. " +
		"Give that as a fallback, for this one command.")
}

// retire marks the stored state as moved to another place or, with "", removes every mark.
func (l *Ledger) retire(ctx context.Context, to string) error {
	l.saving.Lock()
	defer l.saving.Unlock()
	for _, name := range l.records.list(retiredPrefix) {
		if err := l.putRecord(ctx, name, nil); err != nil {
			return err
		}
	}
	if to == "" {
		return nil
	}
	mark := retirement{Format: recordFormat, To: to, Who: l.Who, Time: time.Now().UTC()}
	return l.putRecord(ctx, retiredName(l.stored.sum), mark)
}
