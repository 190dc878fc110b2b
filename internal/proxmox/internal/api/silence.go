package api

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"time"
)

// Limits bounds how long a server is waited for.
type Limits struct {
	Answer  time.Duration // for one request, and for each piece of an upload to be taken
	Upload  time.Duration // for the answer to an upload, which a proxy may first have to pass on
	Repeat  time.Duration // for a read of a kind that has just run out of time
	Silence time.Duration // for any answer from a server or a node that is being asked
}

var usualLimits = Limits{
	Answer:  40 * time.Second, // beyond the 30 s after which Proxmox's proxy gives up, and says why
	Upload:  2 * time.Minute,
	Repeat:  5 * time.Second,
	Silence: 90 * time.Second,
}

// ErrGivenUp is in the error of a call that was not made, since its server, node or store has long been silent.
var ErrGivenUp = errors.New("it is not waited for any longer")

// watch keeps track of what one server leaves unanswered. A limit for each request would not do alone:
// a run of many guests, or a wait that asks again and again, would meet that limit many times over.
type watch struct {
	origin string
	limits Limits

	mu      sync.Mutex
	parties map[string]*party // by what they are called: see partiesOf
	slow    map[string]bool   // the kinds of read whose latest ran out of time
}

// party is the server, a node behind it, or a store of that node.
type party struct {
	answered  time.Time
	since     time.Time // when its silence began; zero if it answers
	lastAsked time.Time // in that silence
	first     string    // the request that began the silence
	only      string    // the node that all of its unanswered requests were for, if there is one
}

func newWatch(origin string, limits Limits) *watch {
	if limits == (Limits{}) {
		limits = usualLimits
	}
	return &watch{origin: origin, limits: limits, parties: map[string]*party{}, slow: map[string]bool{}}
}

var (
	nodePart  = regexp.MustCompile(`^/nodes/([^/]+)/`)
	storePart = regexp.MustCompile(`^/nodes/[^/]+/storage/([^/]+)/content`)
	// particular matches what tells one guest's read from the same read of another.
	particular = regexp.MustCompile(`/\d+|/UPID.*|/content/.*`)
)

func nodeOf(r *Request) string {
	if m := nodePart.FindStringSubmatch(r.Path); m != nil {
		return m[1]
	}
	return ""
}

func kindOf(r *Request) string { return particular.ReplaceAllString(r.Path, "/*") }

func storeOf(r *Request) string {
	if m := storePart.FindStringSubmatch(r.Path); m != nil {
		return m[1]
	}
	return ""
}

// partiesOf names those that must answer for a node and a store, either of which may be "". The server is first.
func (w *watch) partiesOf(node, store string) []string {
	names := []string{w.origin}
	if node != "" {
		names = append(names, "node "+node+" of "+w.origin)
	}
	if store != "" {
		names = append(names, "store "+store+" on "+names[1])
	}
	return names
}

func (w *watch) party(name string) *party {
	if w.parties[name] == nil {
		w.parties[name] = &party{}
	}
	p := w.parties[name]
	// A silence counts only while it is being tested. After a pause, the party gets a fresh hearing.
	if !p.since.IsZero() && time.Since(p.lastAsked) > w.limits.Answer+2*w.limits.Repeat {
		p.since = time.Time{}
	}
	return p
}

// left returns how much longer a node or its store may stay silent, or an error if that time is up.
func (w *watch) left(node, store string) (time.Duration, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	left := w.limits.Silence
	for _, name := range w.partiesOf(node, store) {
		p := w.party(name)
		if p.since.IsZero() {
			continue
		}
		left = min(left, w.limits.Silence-time.Since(p.since))
		// One node that hangs may be all that is wrong, so the server is asked for something else first.
		untried := name == w.origin && p.only != "" && p.only != node
		if time.Since(p.since) >= w.limits.Silence && !untried {
			p.lastAsked = time.Now()
			return 0, fmt.Errorf("no answer from %s for %s, starting with %s, so %w",
				name, w.limits.Silence, p.first, ErrGivenUp)
		}
	}
	return left, nil
}

// limit returns how long a request may take, or an error if it is not to be made.
func (w *watch) limit(r *Request) (time.Duration, error) {
	left, err := w.left(nodeOf(r), storeOf(r))
	if err != nil {
		return 0, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.slow) > 0 && r.Method == http.MethodGet && w.slow[kindOf(r)] {
		return w.limits.Repeat, nil
	}
	return min(w.limits.Answer, max(left, w.limits.Repeat)), nil
}

// note takes in how a request ended, unless its caller gave up on it. answer is nil if there was none.
func (w *watch) note(r *Request, began time.Time, limit time.Duration, answer *Answer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	nodeLost := answer != nil && (answer.Code == statusNoRoute || answer.Code == statusBroken)
	for _, name := range w.partiesOf(nodeOf(r), storeOf(r)) {
		w.hear(w.party(name), answer != nil && (name == w.origin || !nodeLost), r, began)
	}
	switch {
	case r.Method != http.MethodGet:
	case (answer == nil || nodeLost) && time.Since(began) >= limit/2:
		w.slow[kindOf(r)] = true
	case answer != nil && len(w.slow) > 0:
		delete(w.slow, kindOf(r))
	}
}

func (w *watch) hear(p *party, answered bool, r *Request, began time.Time) {
	now := time.Now()
	if answered {
		*p = party{answered: now}
		return
	}
	p.lastAsked = now
	if !p.since.IsZero() {
		if p.only != nodeOf(r) {
			p.only = ""
		}
		return
	}
	p.only = nodeOf(r)
	p.first = r.Method + " " + r.Path
	p.since = began
	if p.answered.After(began) {
		p.since = p.answered
	}
}

// Limits returns how long the client's server is waited for.
func (c *Client) Limits() Limits { return c.watch.limits }

// GivenUp returns an error if the server, or that node of it, has been silent for too long to be waited for.
func (c *Client) GivenUp(node string) error {
	_, err := c.watch.left(node, "")
	return err
}
