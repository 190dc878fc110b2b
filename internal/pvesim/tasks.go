package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

type task struct {
	upid, node, kind, user string
	id, cause              string // cause is what only the log tells of a failure
	vmid, pid              int
	began, ended           time.Time
	exit                   string // "" while it runs
}

// job is the work of a task. It runs under the guest's file lock.
type job struct {
	kind  string // such as qmstart
	guest *Guest
	do    func() error
	undo  func() // if set, called when the task fails, but not when it is killed

	id        string // what the task is listed under; the guest's VMID unless set
	nameless  bool   // it is listed under no id
	guestless bool   // the work does not need the guest to exist
}

// loggedError ends a task with a fixed exit status, and leaves the cause in its log.
type loggedError struct {
	exit  string
	cause error
}

func (e *loggedError) Error() string { return e.exit }

var errKilled = errors.New("unexpected status")

// warnings ends a task that has done its work, with so many warnings in its log.
type warnings int

func (w warnings) Error() string { return fmt.Sprint("WARNINGS: ", int(w)) }

func (t *task) end(err error) {
	t.exit, t.ended = "OK", time.Now()
	if err == nil {
		return
	}
	t.exit = messageOf(err)
	if logged, ok := errors.AsType[*loggedError](err); ok {
		t.cause = logged.cause.Error()
	}
}

func (s *Server) newTask(node, user string, j job) *task {
	id := cmp.Or(j.id, fmt.Sprint(j.guest.VMID))
	if j.nameless {
		id = ""
	}
	t := &task{node: node, kind: j.kind, user: user, id: id, vmid: number(id), pid: 1000 + s.next(), began: time.Now()}
	t.upid = fmt.Sprintf("UPID:%s:%08X:%08X:%08X:%s:%s:%s:",
		t.node, t.pid, t.pid, t.began.Unix(), t.kind, t.id, t.user)
	s.tasks[t.upid] = t
	return t
}

// noteTask lists a task of root's that is over already.
func (s *Server) noteTask(node string, g *Guest, kind string, outcome error) {
	s.newTask(node, "root@pam", job{kind: kind, guest: g}).end(outcome)
}

// followUp is a task of root's that the node starts by itself once the calling task is over, such as
// the start after a reboot. Its failure is not the caller's. If tasks take no time, it is over on return.
func (s *Server) followUp(g *Guest, kind string, act func() error) {
	s.followUpAs("root@pam", g, kind, act)
}

func (s *Server) followUpAs(user string, g *Guest, kind string, act func() error) {
	run := func() error {
		t := s.newTask(g.Node, user, job{kind: kind, guest: g})
		t.end(act())
		return nil
	}
	if s.options.TaskTime == 0 {
		_ = run()
	} else {
		s.later(g, 0, run)
	}
}

// spawn starts a task and returns its UPID. The task owes nothing to the client from here on.
func (s *Server) spawn(c *call, j job) (any, error) {
	t := s.newTask(cmp.Or(c.vars["node"], j.guest.Node), c.account.id, j)
	begin := s.log(Event{Kind: Task, Action: "begin", Detail: j.kind}, j.guest)
	begin.Name = cmp.Or(begin.Name, c.Params["name"])
	hook := s.hooks.Task
	duration := s.options.TaskTime
	if j.kind == "qmstart" || j.kind == "vzstart" {
		duration += s.options.StartTime
	}
	event := *begin
	run := func() {
		err := s.withGuestLock(j.guest, func() error {
			if hook != nil {
				s.unlocked(func() { hook(event) })
			}
			s.pause(duration)
			return s.work(c, j)
		})
		t.end(err)
		if t.outcome() == "error" && j.undo != nil {
			j.undo()
		}
		s.log(Event{Kind: Task, Action: "end", Detail: j.kind}, j.guest)
	}
	if hook == nil && duration == 0 && s.options.AllocTime == 0 && j.guest.ShutdownTime == 0 &&
		!s.held[j.guest.lockFile()] {
		run()
	} else {
		s.background(run)
	}
	return t.upid, nil
}

// await gives a task so many seconds. If it ends in them, its outcome is the answer, and else its UPID.
func (s *Server) await(upid any, seconds, failed string) (any, error) {
	t := s.tasks[fmt.Sprint(upid)]
	deadline := time.Now().Add(time.Duration(number(seconds)) * time.Second)
	for open := true; open && t.exit == "" && time.Now().Before(deadline); {
		open = s.pause(5 * time.Millisecond)
	}
	switch {
	case seconds == "" || t.exit == "":
		return upid, nil
	case t.outcome() == "error":
		return nil, errors.New(failed + strings.TrimSpace(t.exit))
	}
	return nil, nil
}

func (s *Server) work(c *call, j job) error {
	switch {
	case c.faultAt(KillTask):
		return errKilled
	case c.faultAt(InTask):
		return errors.New(c.fault.Message)
	case !j.guestless && s.guests[j.guest.VMID] != j.guest:
		return noConfig(j.guest.Type, j.guest.Node, j.guest.VMID)
	}
	return j.do()
}

func (s *Server) background(f func()) {
	s.workers.Go(func() {
		defer s.edit()()
		f()
	})
}

// later is work that the cluster does by itself, and of which it tells the caller nothing.
func (s *Server) later(g *Guest, delay time.Duration, act func() error) {
	request := fmt.Sprint("request ", s.next())
	s.held[request] = true
	s.background(func() {
		defer delete(s.held, request)
		s.pause(delay + s.options.TaskTime)
		_ = s.withGuestLock(g, act)
	})
}

// withLock runs f holding a lock that the API does not show. A rival waits, and then gives up.
func (s *Server) withLock(name, timeout string, f func() error) error {
	for deadline := time.Now().Add(s.options.LockWait); s.held[name]; {
		if time.Now().After(deadline) || !s.pause(2*time.Millisecond) {
			return errors.New(timeout)
		}
	}
	s.held[name] = true
	defer delete(s.held, name)
	return f()
}

func (s *Server) withGuestLock(g *Guest, f func() error) error {
	return s.withLock(g.lockFile(), fmt.Sprintf("can't lock file '%s' - got timeout", g.lockFile()), f)
}

// WaitIdle returns once no task runs, as after a client was killed.
func (s *Server) WaitIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.busy() {
		if !s.pause(5 * time.Millisecond) {
			return
		}
	}
}

func (s *Server) busy() bool {
	for _, t := range s.tasks {
		if t.exit == "" {
			return true
		}
	}
	return len(s.held) > 0
}
