package store

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"

	"fleet.vms/internal/fault"
)

// Runs that share a state hold OpenTofu's locks in shared mode. The turn and the keys are advisory locks of
// two numbers, which never meet OpenTofu's of one: the first stands for the state, and the second is the key.

const turnKey = Key(0)

func (p *postgres) keySpace() int32 {
	sum := fnv.New32a()
	_, _ = sum.Write([]byte(p.schema + "\x00" + p.table + "\x00" + p.workspace))
	return int32(sum.Sum32() >> 1)
}

func (s *pgStore) shares() bool { return s.shared }

// canShare reports whether other machines would see our records. Without that, runs have to take the lock in turn.
func (s *pgStore) canShare() bool {
	if s.hasRecords {
		return !s.recordsDenied
	}
	return s.mayCreate && !s.skipTable
}

func (s *pgStore) TakeTurn(ctx context.Context) error {
	const query = `SELECT pg_advisory_lock($1::int, $2::int) FROM (SELECT set_config('lock_timeout', $3, true)) AS first`
	err := s.row(ctx, query, []any{s.keySpace(), turnKey, fmt.Sprint(turnPatience.Milliseconds())}, nil)
	if hasCode(err, lockNotAvailable) || hasCode(err, queryCanceled) { // The role's statement_timeout may be shorter.
		s.EndTurn(ctx) // A lock that is granted just as its wait ends is kept.
		return cmp.Or(s.turnHolder(ctx), anotherRun())
	}
	if err != nil || s.hasTables() && !s.recordsDenied {
		return err
	}
	if _, err = s.survey(ctx); err == nil && !s.canShare() { // Another run may have made the tables.
		err = s.shutOut()
	}
	if err != nil {
		s.EndTurn(ctx)
	}
	return err
}

// shutOut is for a run that shares the lock, and would neither see the claims of others nor show its own.
func (s *pgStore) shutOut() error {
	return permanent(fault.New(fault.State, "The state's records can't be shared",
		"Since this run began, the role %s has no right to the table %s.%s, which another role may just have made.",
		s.config.User, s.schema, recordsTable).
		Then("Run again. To run side by side, grant this role SELECT, INSERT and DELETE on that table."))
}

func (s *pgStore) turnHolder(ctx context.Context) *HeldError {
	const condition = `l.objsubid = 2 AND l.classid::bigint = $1::int AND l.objid::bigint = $2::int`
	return s.firstHolder(ctx, condition, s.keySpace(), turnKey)
}

func (s *pgStore) EndTurn(ctx context.Context) { s.Free(ctx, turnKey) }

func (s *pgStore) Hold(ctx context.Context, key Key) (locked bool, err error) {
	err = s.row(ctx, `SELECT pg_try_advisory_lock($1::int, $2::int)`, []any{s.keySpace(), key}, &locked)
	return locked, err
}

// Free gives the connection up if it must, since others would wait for the key for as long as that lasts.
func (s *pgStore) Free(ctx context.Context, key Key) {
	if err := s.row(ctx, `SELECT pg_advisory_unlock($1::int, $2::int)`, []any{s.keySpace(), key}, nil); err != nil {
		_ = s.conn.Close(ctx)
	}
}

func (s *pgStore) Held(ctx context.Context, keys []Key) ([]Key, error) {
	const query = `
SELECT objid::bigint::int FROM pg_locks
WHERE locktype = 'advisory' AND granted AND objsubid = 2 AND pid <> pg_backend_pid()
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND classid::bigint = $1::int AND objid::bigint = ANY ($2::int[])`
	numbers := make([]int32, len(keys))
	for i, key := range keys {
		numbers[i] = int32(key)
	}
	return column[Key](ctx, s, query, s.keySpace(), numbers)
}

func (s *pgStore) Unlock(ctx context.Context) {
	if s.release(ctx, s.locks...) != nil {
		_ = s.conn.Close(ctx)
	}
}

func (s *pgStore) SoleHolder(ctx context.Context) *HeldError {
	id, err := s.rowID(ctx)
	if err != nil { // Read tells of that.
		return nil
	}
	keys := []int64{id}
	if id == 0 {
		keys = []int64{s.creationKey(), oldCreationKey}
	}
	return s.findHolder(ctx, true, keys...)
}
