package gateway

import (
	"context"
	"net/http"
	"regexp"
	"sync"
	"time"

	"fleet.vms/internal/proxmox/internal/api"
)

// shareFor is how old a shared answer may get. The cluster's list lags by as much in Proxmox itself.
const shareFor = 10 * time.Second

// lists matches the reads that are the same for every guest, and that nobody polls.
var lists = regexp.MustCompile(`^/(version|pools(/[^/]+)?|storage|cluster/resources|cluster/ha/resources|` +
	`nodes(/[^/]+/(qemu|lxc|network|storage(/[^/]+/content)?))?)/?$`)

// sharedReads answers the same read once for all who ask while the run plans.
type sharedReads struct {
	mu      sync.Mutex
	on      bool
	answers map[readKey]*sharedAnswer
}

type readKey struct {
	client      *api.Client // another login may see other things
	path, query string
}

type sharedAnswer struct {
	asked  time.Time
	ready  chan struct{}
	answer *api.Answer // nil if it was no success, which is never shared
}

func (s *sharedReads) reset(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.on = on
	s.answers = nil
}

// drop forgets every answer, also those that are still on their way.
func (s *sharedReads) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers = nil
}

func (s *sharedReads) read(ctx context.Context, client *api.Client, r *api.Request) (*api.Answer, error) {
	entry, first := s.join(client, r)
	if first {
		defer close(entry.ready)
		answer, err := client.Relay(ctx, r)
		if err == nil && answer.OK() {
			entry.answer = answer
		}
		return answer, err
	}
	if entry != nil {
		select {
		case <-entry.ready:
			if entry.answer != nil {
				return entry.answer, nil
			}
		case <-ctx.Done():
		}
	}
	return client.Relay(ctx, r)
}

// join returns the answer that a read can share, or nil, and whether the caller is the one to fetch it.
func (s *sharedReads) join(client *api.Client, r *api.Request) (entry *sharedAnswer, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.on || r.Method != http.MethodGet || !lists.MatchString(r.Path) {
		return nil, false
	}
	key := readKey{client, r.Path, r.Query}
	if entry = s.answers[key]; entry != nil && time.Since(entry.asked) < shareFor {
		return entry, false
	}
	if s.answers == nil {
		s.answers = map[readKey]*sharedAnswer{}
	}
	s.answers[key] = &sharedAnswer{asked: time.Now(), ready: make(chan struct{})}
	return s.answers[key], true
}
