package store

import (
	"context"
	"hash/fnv"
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
	// The role's own limits are for statements that hang, and this one is meant to wait.
	const query = `SELECT pg_advisory_lock($1::int, $2::int) FROM (SELECT set_config('lock_timeout', '0', true)) AS first`
	if err := s.row(ctx, query, []any{s.keySpace(), turnKey}, nil); err != nil {
		return err
	}
	if s.hasRecords {
		return nil
	}
	_, err := s.survey(ctx) // Another run may have made the tables.
	return err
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
