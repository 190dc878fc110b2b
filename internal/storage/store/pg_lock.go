package store

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"time"
)

// OpenTofu locks a workspace by the id of its row, with an advisory lock. While
// there is no row it holds a creation key instead, which differs between its
// versions. We hold both creation keys until we hold the id.

// oldCreationKey is that of OpenTofu 1.9.
const oldCreationKey = int64(-1)

// creationKey is that of OpenTofu 1.10 and later.
func (p *postgres) creationKey() int64 {
	sum := fnv.New32()
	_, _ = sum.Write([]byte(p.schema + "\x00" + p.table))
	return -int64(sum.Sum32())
}

// With these settings the server drops a client that lost power, and so its
// lock, within a minute; and a commit that it reports is on its disk.
const lockSession = `
SELECT count(set_config(name, value, false))
FROM (VALUES ('tcp_keepalives_idle', '20'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '3'),
             ('tcp_user_timeout', '50000'), ('idle_session_timeout', '0'),
             ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'))
     ) AS settings (name, value)
WHERE current_setting(name, true) IS NOT NULL`

// waiterName is the application name of a connection until it has the whole lock, so that none passes for the holder.
const waiterName = ourName + " (waiting)"

func (s *pgStore) lock(ctx context.Context, who string) error {
	if err := s.claimSession(ctx); err != nil {
		return err
	}
	s.locking = true
	if _, err := s.survey(ctx); err != nil {
		return err
	}
	s.shared = s.shared && s.canShare()
	// The creation keys serve every workspace, so one that only waits for the id leaves them alone.
	id, err := s.rowID(ctx)
	if err == nil && id != 0 {
		err = s.take(ctx, id)
	}
	if err == nil {
		err = s.take(ctx, oldCreationKey, s.creationKey())
	}
	if err == nil && id == 0 { // It may have been made since.
		if _, err = s.survey(ctx); err == nil {
			id, err = s.rowID(ctx)
		}
	}
	if err == nil && id != 0 {
		err = s.tradeForID(ctx, id)
	}
	if err != nil {
		return err
	}
	const query = `SELECT set_config('application_name', $1, false), (` + lockSession + `)`
	return s.row(ctx, query, []any{applicationName(who, time.Now())}, nil, nil)
}

// rowID returns 0 if the workspace has no row.
func (s *pgStore) rowID(ctx context.Context) (id int64, err error) {
	if s.hasStates {
		err = s.row(ctx, `SELECT coalesce((SELECT id FROM `+s.states()+` WHERE name = $1), 0)`, []any{s.workspace}, &id)
	}
	return id, err
}

// mode ends the name of an advisory lock's function.
func (s *pgStore) mode() string {
	if s.shared {
		return "_shared"
	}
	return ""
}

// take locks the keys that we do not hold yet. If another holds one, the error is a *HeldError.
func (s *pgStore) take(ctx context.Context, keys ...int64) error {
	for _, key := range keys {
		if slices.Contains(s.locks, key) {
			continue
		}
		var locked bool
		if err := s.row(ctx, `SELECT pg_try_advisory_lock`+s.mode()+`($1::bigint)`, []any{key}, &locked); err != nil {
			return err
		}
		if !locked {
			return cmp.Or(s.findHolder(ctx, s.shared, keys...), &HeldError{Who: "another client", nameless: true})
		}
		s.locks = append(s.locks, key)
	}
	return nil
}

func (s *pgStore) release(ctx context.Context, keys ...int64) error {
	var kept, released []int64
	for _, key := range s.locks {
		if slices.Contains(keys, key) {
			released = append(released, key)
		} else {
			kept = append(kept, key)
		}
	}
	if len(released) == 0 {
		return nil
	}
	s.locks = kept
	query := `SELECT count(pg_advisory_unlock` + s.mode() + `(key)) FROM unnest($1::bigint[]) AS key`
	return s.row(ctx, query, []any{released}, nil)
}

// tradeForID gives up the creation keys, once we hold the row's id.
func (s *pgStore) tradeForID(ctx context.Context, id int64) error {
	if err := s.take(ctx, id); err != nil {
		return err
	}
	return s.release(ctx, oldCreationKey, s.creationKey())
}

// applicationName tells waiters who we are and since when. Every role can read
// it, it costs no write, and it can't outlive us. The server keeps 63 bytes.
func applicationName(who string, since time.Time) string {
	return fmt.Sprintf("%s %d %s", ourName, since.Unix(), who)
}

// findHolder returns a session that holds any of the keys, or nil. With sole, one that shares does not count.
// Otherwise the oldest that has claimed something goes first, since the others may only be waiting for it.
func (s *pgStore) findHolder(ctx context.Context, sole bool, keys ...int64) *HeldError {
	const condition = `a.application_name IS DISTINCT FROM $3::text
  AND (l.objsubid = 1 AND (l.classid::bigint << 32 | l.objid::bigint) = ANY ($1::bigint[])
         AND (l.mode = 'ExclusiveLock' OR NOT $2::boolean)
       OR l.objsubid = 2 AND l.classid::bigint = $4::int AND l.objid::bigint > 0 AND NOT $2::boolean)`
	return s.firstHolder(ctx, condition, keys, sole, waiterName, s.keySpace())
}

// firstHolder returns another session a with an advisory lock l that meets a condition, or nil.
func (s *pgStore) firstHolder(ctx context.Context, condition string, args ...any) *HeldError {
	query := `
SELECT a.pid, coalesce(a.application_name, ''), coalesce(a.usename::text, ''), coalesce(host(a.client_addr), ''),
       coalesce(extract(epoch FROM a.backend_start)::bigint, 0)
FROM pg_locks l JOIN pg_stat_activity a USING (pid)
WHERE l.locktype = 'advisory' AND l.granted AND a.datname = current_database() AND a.pid <> pg_backend_pid()
  AND ` + condition + `
ORDER BY l.objsubid = 1 AND l.mode = 'ExclusiveLock' DESC, l.objsubid DESC, a.backend_start LIMIT 1`
	var pid, since int64
	var application, role, address string
	if s.row(ctx, query, args, &pid, &application, &role, &address, &since) != nil {
		return nil // It may just have left.
	}
	who := "tofu or another client"
	if words := strings.SplitN(application, " ", 3); len(words) == 3 && words[0] == ourName {
		who = words[2]
		since, _ = strconv.ParseInt(words[1], 10, 64) // Zero is unknown.
	} else if application != "" {
		who = application
	}
	if address != "" {
		role += " from " + address
	}
	held := &HeldError{Who: Printable(fmt.Sprintf("%s (role %s, server process %d)", who, role, pid))}
	if since > 0 {
		held.Since = time.Unix(since, 0).UTC()
	}
	return held
}
