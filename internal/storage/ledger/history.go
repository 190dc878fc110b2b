package ledger

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/seal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
	"fleet.vms/internal/tofu/addr"
)

const (
	// keptVersions is how many versions the history holds.
	keptVersions = 50
	// recordFormat is the version of the history's and the retired mark's format.
	recordFormat = 1
)

// Version describes one state in the history.
type Version struct {
	Number     int       `json:"version"`
	Time       time.Time `json:"time,omitzero"` // when it was put into the history
	Who        string    `json:"who,omitempty"` // "" if it was found there: written by tofu, or by a run that died
	Serial     uint64    `json:"serial"`
	Lineage    string    `json:"lineage,omitempty"`
	Resources  int       `json:"resources"`
	Unreadable string    `json:"unreadable,omitempty"` // why nothing but the number is known
}

// recordHead is what every record but the journal starts with.
type recordHead struct {
	Format int `json:"format"`
}

type versionRecord struct {
	Format int `json:"format"`
	Version
	State []byte `json:"state"` // gzip
}

// A version's name holds its number and a digest of its lineage and serial, so
// that a run adds to the history and prunes it without opening any of it.
func versionName(v Version) string {
	return fmt.Sprintf("%s%08d-%s", historyPrefix, v.Number, versionTag(v))
}

func versionTag(v Version) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", v.Lineage, v.Serial))
	return fmt.Sprintf("%x", sum[:8])
}

func tagOf(name string) string { return name[strings.LastIndexByte(name, '-')+1:] }

func versionNumber(name string) int {
	digits, _, _ := strings.Cut(strings.TrimPrefix(name, historyPrefix), "-")
	number, _ := strconv.Atoi(digits) // A stray file counts as version 0.
	return number
}

// versionTagged returns the name of the version with this tag, or "".
func (l *Ledger) versionTagged(tag string) string {
	for _, name := range l.records.list(historyPrefix) {
		if tagOf(name) == tag {
			return name
		}
	}
	return ""
}

// inHistory reports whether s is a version, or differs from one by a refresh alone.
func (l *Ledger) inHistory(s *state.State) bool {
	tag := versionTag(Version{Serial: s.Serial, Lineage: s.Lineage})
	return slices.ContainsFunc(l.records.list(""), func(name string) bool { return tagOf(name) == tag })
}

// keepPrevious puts the state that a run found into the history before the run's
// first change is saved, unless it is there already. A failure must not hold up that save.
func (l *Ledger) keepPrevious(ctx context.Context) {
	if l.changedState || l.found.Lineage == "" || l.inHistory(l.found) || l.isHalfway(l.found) {
		return
	}
	if err := l.keepVersion(ctx, l.found, ""); err != nil && !errors.Is(err, store.ErrLost) {
		l.Warn(fault.New(fault.State, "The previous state is not in the history", "%s", describe(err)).
			Then("Check that the records beside %s can be written.", l.Location))
	}
}

// isHalfway reports whether s was saved while a run that still goes on had its claim. That run's result will follow.
func (l *Ledger) isHalfway(s *state.State) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.others, func(other seat) bool { return other.Serial < s.Serial })
}

// keepResult adds what a run has saved to the history. A run that only refreshed
// leaves a mark instead: a guest's addresses change so often that they would crowd out all else.
func (l *Ledger) keepResult(ctx context.Context) (err error) {
	if err := l.saveOwnVersion(ctx); err != nil || l.saved == l.found {
		return err
	}
	marks := l.records.list(refreshedPrefix)
	tag := versionTag(Version{Serial: l.saved.Serial, Lineage: l.saved.Lineage})
	if l.changedState {
		err = l.keepVersion(ctx, l.saved, l.Who)
	} else if l.inHistory(l.found) {
		err = l.putRecord(ctx, refreshedPrefix+tag, recordHead{recordFormat})
	}
	for _, name := range marks {
		if err == nil {
			err = l.putRecord(ctx, name, nil)
		}
	}
	return err
}

// saveOwnVersion saves once more if the stored state is another run's version, so that each run has one of its own.
// That run may have ended just before us, or have taken us for dead and saved our outcomes.
func (l *Ledger) saveOwnVersion(ctx context.Context) error {
	tag := versionTag(Version{Serial: l.saved.Serial, Lineage: l.saved.Lineage})
	isAnothers := l.saved == l.found || l.versionTagged(tag) != ""
	l.mu.Lock()
	due := l.sharing && (l.changedState || l.recorded) && isAnothers
	l.rewrite = l.rewrite || due
	l.mu.Unlock()
	if !due {
		return nil
	}
	_, err := l.save(ctx)
	return err
}

// keepVersion adds s to the history, unless it is there.
func (l *Ledger) keepVersion(ctx context.Context, s *state.State, who string) error {
	v := Version{Time: time.Now().UTC(), Who: who, Serial: s.Serial, Lineage: s.Lineage, Resources: CountResources(s)}
	if l.versionTagged(versionTag(v)) != "" {
		return nil
	}
	packed, err := pack(s)
	if err != nil {
		return err
	}
	return l.addVersion(ctx, versionRecord{Format: recordFormat, Version: v, State: packed})
}

// addVersion gives record the next number, and drops the versions that are then too many.
func (l *Ledger) addVersion(ctx context.Context, record versionRecord) error {
	names := l.records.list(historyPrefix)
	record.Number = 1
	if len(names) > 0 {
		record.Number += versionNumber(names[len(names)-1])
	}
	err := l.putRecord(ctx, versionName(record.Version), record)
	for _, name := range names[:max(0, len(names)+1-keptVersions)] {
		if err == nil {
			err = l.putRecord(ctx, name, nil)
		}
	}
	return err
}

// CountResources returns how many managed objects s holds.
func CountResources(s *state.State) int {
	isData := func(o *state.Object) bool { return o.Addr.Resource.Mode != addr.Managed }
	return len(slices.DeleteFunc(s.Objects(), isData))
}

func pack(s *state.State) ([]byte, error) {
	plain, err := s.Encode()
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // The level is valid.
	_, _ = w.Write(plain)                                // Close repeats any error.
	err = w.Close()
	return packed.Bytes(), err
}

func unpack(packed []byte) (*state.State, error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(io.LimitReader(r, store.MaxSize))
	if err != nil {
		return nil, err
	}
	return state.Decode(plain)
}

// History returns the kept versions, oldest first.
func (l *Ledger) History(ctx context.Context) ([]Version, error) {
	versions := []Version{}
	for _, name := range l.records.list(historyPrefix) {
		var record versionRecord
		if err := l.getRecord(ctx, name, &record); errors.Is(err, store.ErrLost) {
			return nil, err
		} else if err != nil {
			record.Version = Version{Unreadable: fault.All(err)[0].Summary}
		}
		record.Number = versionNumber(name)
		versions = append(versions, record.Version)
	}
	return versions, nil
}

// Version returns the state that has this number in the history.
func (l *Ledger) Version(ctx context.Context, number int) (*state.State, error) {
	const seeHistory = "fleet-vms state history lists the versions."
	names := l.records.list(historyPrefix)
	i := slices.IndexFunc(names, func(name string) bool { return versionNumber(name) == number })
	if i < 0 {
		return nil, fault.New(fault.Request, "No such version",
			"The history of %s has no version %d.", l.Location, number).
			Then(seeHistory)
	}
	var record versionRecord
	if err := l.getRecord(ctx, names[i], &record); err != nil {
		return nil, err
	}
	s, err := unpack(record.State)
	if err != nil {
		return nil, fault.New(fault.State, "Unreadable version", "Version %d can't be read: %w.", number, err).
			Then("Choose another. " + seeHistory)
	}
	return s, nil
}

// putRecord seals value as a record of one entry or, if it is nil, removes the record.
func (l *Ledger) putRecord(ctx context.Context, name string, value any) (err error) {
	var data []byte
	if value != nil {
		if data, err = json.Marshal(value); err != nil {
			return err
		}
		if data, err = l.Seal.Seal(data, seal.Label{}); err != nil {
			return err
		}
	}
	return l.use(ctx, func(ctx context.Context) error { return l.records.put(ctx, name, data) })
}

var errRemoved = errors.New("the record was removed")

func isRemoved(err error) bool { return errors.Is(err, errRemoved) }

// getRecord reads what putRecord wrote.
func (l *Ledger) getRecord(ctx context.Context, name string, into any) error {
	_, err := l.openRecord(ctx, name, into)
	return err
}

// openRecord also reports how the record was sealed.
func (l *Ledger) openRecord(ctx context.Context, name string, into any) (seal.Opened, error) {
	entries, err := l.records.load(ctx, name)
	if err != nil {
		return seal.Opened{}, err
	}
	if len(entries) == 0 {
		f := fault.New(fault.State, "Unreadable record", "The record %s is empty, or was just removed.", name)
		f.Cause = errRemoved
		return seal.Opened{}, f
	}
	e := entries[len(entries)-1]
	opened, err := l.Seal.Open(e.data, "The record in "+e.where)
	if err != nil {
		return seal.Opened{}, err
	}
	var head recordHead
	known := json.Unmarshal(opened.Plain, &head) == nil && head.Format == recordFormat
	if !known || json.Unmarshal(opened.Plain, into) != nil {
		return seal.Opened{}, fault.New(fault.State, "Unreadable record",
			"The record in %s is not in format %d.", e.where, recordFormat).
			Then("If a newer fleet.vms wrote it, use that.")
	}
	return opened, nil
}
