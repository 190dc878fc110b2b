package store

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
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

func (s *pgStore) lock(ctx context.Context) error {
	if err := s.claimSession(ctx); err != nil {
		return err
	}
	s.locking = true
	var old, hashed bool
	query := `SELECT pg_try_advisory_lock($1::bigint), pg_try_advisory_lock($2::bigint), (` + lockSession + `)`
	if err := s.row(ctx, query, []any{oldCreationKey, s.creationKey()}, &old, &hashed, nil); err != nil {
		return err
	}
	if !old {
		return s.holder(ctx, oldCreationKey)
	}
	if !hashed {
		return s.holder(ctx, s.creationKey())
	}
	if exists, err := s.survey(ctx); err != nil || !exists {
		return err
	}
	var id int64
	var locked bool
	query = `SELECT id, pg_try_advisory_lock(id) FROM ` + s.states() + ` WHERE name = $1`
	err := s.row(ctx, query, []any{s.workspace}, &id, &locked)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil
	case err != nil:
		return err
	}
	if err := s.releaseCreationKeys(ctx); err != nil || locked {
		return err
	}
	return s.holder(ctx, id)
}

func (s *pgStore) releaseCreationKeys(ctx context.Context) error {
	const query = `SELECT pg_advisory_unlock($1::bigint), pg_advisory_unlock($2::bigint)`
	return s.row(ctx, query, []any{oldCreationKey, s.creationKey()}, nil, nil)
}

// applicationName tells waiters who we are and since when. Every role can read
// it, it costs no write, and it can't outlive us. The server keeps 63 bytes.
func applicationName(who string, since time.Time) string {
	return fmt.Sprintf("%s %d %s", ourName, since.Unix(), who)
}

// holder returns a *HeldError for the session that holds key.
func (s *pgStore) holder(ctx context.Context, key int64) error {
	const query = `
SELECT a.pid, coalesce(a.application_name, ''), coalesce(a.usename::text, ''), coalesce(host(a.client_addr), ''),
       coalesce(extract(epoch FROM a.backend_start)::bigint, 0)
FROM pg_locks l JOIN pg_stat_activity a USING (pid)
WHERE l.locktype = 'advisory' AND l.granted AND l.objsubid = 1 AND a.datname = current_database()
  AND (l.classid::bigint << 32 | l.objid::bigint) = $1::bigint`
	var pid, since int64
	var application, role, address string
	if s.row(ctx, query, []any{key}, &pid, &application, &role, &address, &since) != nil {
		return &HeldError{Who: "another client"} // It may just have left.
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
	held := &HeldError{Who: printable(fmt.Sprintf("%s (role %s, server process %d)", who, role, pid))}
	if since > 0 {
		held.Since = time.Unix(since, 0).UTC()
	}
	return held
}
