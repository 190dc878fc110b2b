package pvesim

import (
	"cmp"
	"slices"
	"strings"
)

var taskListParams = takes(
	each("start limit", wholeNumber), each("since until", integer(-unbounded, unbounded)),
	each("userfilter typefilter", nil), rules{
		"vmid": vmID, "errors": boolean, "source": oneOf("archive active all"),
		"statusfilter": listOf(format(like(`(?i)ok|error|warning|unknown`), "invalid status 'VALUE'")),
	})

var isUPID = like(`UPID:[^:]+(:[0-9A-Fa-f]{8,9}){3}:[^:\s]+:[^:\s]*:[^:\s]+:`)

// isOf is true for the token that began a task, and for its user.
func (t *task) isOf(a *account) bool { return t.user == a.id || strings.HasPrefix(t.user, a.id+"!") }

func (s *Server) findTask(c *call) (*task, error) {
	t := s.tasks[c.vars["upid"]]
	switch {
	case t == nil && !isUPID(c.vars["upid"]):
		return nil, badParam("upid", "unable to parse worker upid")
	case t == nil || t.node != c.vars["node"]:
		return nil, badParam("upid", "no such task")
	case t.isOf(c.account):
		return t, nil
	}
	return t, s.need(c, "/nodes/"+t.node, "Sys.Audit")
}

// outcome is ok, warning, error or unknown, as the filter of the task list has it.
func (t *task) outcome() string {
	switch {
	case t.exit == "OK":
		return "ok"
	case strings.HasPrefix(t.exit, "WARNINGS: "):
		return "warning"
	case t.exit == "" || t.exit == errKilled.Error():
		return "unknown"
	}
	return "error"
}

func (t *task) describe() object {
	row := object{
		"upid": t.upid, "node": t.node, "pid": t.pid, "pstart": t.pid, "type": t.kind,
		"id": t.id, "user": t.user, "starttime": t.began.Unix(),
	}
	if user, token, isToken := strings.Cut(t.user, "!"); isToken {
		row["user"], row["tokenid"] = user, token
	}
	return row
}

func (s *Server) taskStatus(c *call) (any, error) {
	t, err := s.findTask(c)
	if err != nil {
		return nil, err
	}
	answer := t.describe()
	answer["status"] = "running"
	if t.exit != "" {
		answer["status"], answer["exitstatus"] = "stopped", t.exit
	}
	return answer, nil
}

func (s *Server) taskLog(c *call) (any, error) {
	t, err := s.findTask(c)
	if err != nil {
		return nil, err
	}
	line := "TASK " + t.exit
	switch {
	case t.exit == "":
		line = "no content"
	case t.outcome() != "ok" && t.outcome() != "warning":
		line = "TASK ERROR: " + t.exit
	}
	if t.cause != "" {
		return []object{{"n": 1, "t": "ERROR: " + t.cause}, {"n": 2, "t": line}}, nil
	}
	return []object{{"n": 1, "t": line}}, nil
}

func (t *task) passes(filters map[string]string) bool {
	source := cmp.Or(filters["source"], "archive")
	outcomes := cmp.Or(strings.ToLower(filters["statusfilter"]), "ok warning error unknown")
	if isTrue(filters["errors"]) {
		outcomes = "warning error unknown"
	}
	user, _, _ := strings.Cut(t.user, "!")
	began := int(t.began.Unix())
	return (source == "all" || (source == "active") == (t.exit == "")) &&
		slices.Contains(splitList(outcomes), t.outcome()) &&
		cmp.Or(filters["typefilter"], t.kind) == t.kind && cmp.Or(filters["vmid"], t.id) == t.id &&
		strings.Contains(strings.ToLower(user), strings.ToLower(filters["userfilter"])) &&
		began >= number(filters["since"]) && (filters["until"] == "" || began <= number(filters["until"]))
}

// listed is a row of the task list. That of a running task has the token in its user, and no end.
func (t *task) listed() object {
	row := t.describe()
	row["status"] = cmp.Or(t.exit, "RUNNING")
	if t.exit == "" {
		row["user"] = t.user
		delete(row, "tokenid")
	} else {
		row["endtime"] = max(t.ended.Unix(), t.began.Unix())
	}
	return row
}

// listTasks gives the finished tasks unless source is active or all: the running ones first, and each newest first.
func (s *Server) listTasks(c *call) (any, error) {
	auditor := s.holds(c, "/nodes/"+c.vars["node"], "Sys.Audit")
	var found []*task
	for _, t := range s.tasks {
		if t.node == c.vars["node"] && (auditor || t.isOf(c.account)) && t.passes(c.Params) {
			found = append(found, t)
		}
	}
	slices.SortFunc(found, func(a, b *task) int { return cmp.Or(bit(b.exit == "")-bit(a.exit == ""), b.pid-a.pid) })
	found = found[min(len(found), number(c.Params["start"])):]
	rows := []object{}
	for _, t := range found[:min(len(found), number(cmp.Or(c.Params["limit"], "50")))] {
		rows = append(rows, t.listed())
	}
	return rows, nil
}
