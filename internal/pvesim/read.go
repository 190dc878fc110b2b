package pvesim

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// typed returns a value as the API sends it: a number where the schema has one.
func (g *Guest) typed(key, value string) any {
	if o, _ := lookupOption(g.Type, key); o.numeric {
		if n, err := strconv.Atoi(value); err == nil {
			return n
		}
	}
	return hidden(key, value)
}

func hidden(key, value string) string {
	if key == "cipassword" {
		return "**********"
	}
	return value
}

func (g *Guest) digest() string {
	sum := sha256.Sum256(fmt.Append(nil, g.Config, g.Pending, g.Deleting))
	return fmt.Sprintf("%x", sum[:20])
}

// readConfig shows pending values as if they were in force, unless asked for the current ones.
func (s *Server) readConfig(c *call, g *Guest) (any, error) {
	if name := c.Params["snapshot"]; name != "" {
		return g.readConfigAt(c, name)
	}
	options := g.Config
	if !isTrue(c.Params["current"]) {
		options = g.wanted()
	}
	answer := object{"digest": g.digest()}
	var raw [][]string
	for _, key := range sortedKeys(options) {
		if isRawLine(key) {
			raw = append(raw, []string{key, options[key]})
		} else {
			answer[key] = g.typed(key, options[key])
		}
	}
	if raw != nil {
		answer["lxc"] = raw
	}
	return answer, nil
}

// isRawLine reports whether a container's option is one of LXC's own. The API sends those as pairs, and sets none.
func isRawLine(key string) bool { return strings.HasPrefix(key, "lxc.") }

func (s *Server) readPending(_ *call, g *Guest) (any, error) {
	rows := []object{{"key": "digest", "value": g.digest()}}
	for _, key := range sortedKeys(merge(g.Config, g.Pending)) {
		if isRawLine(key) {
			continue
		}
		row := object{"key": key}
		if value, ok := g.Config[key]; ok {
			row["value"] = g.typed(key, value)
		}
		if value, ok := g.Pending[key]; ok {
			row["pending"] = g.typed(key, value)
		}
		if forced, ok := g.Deleting[key]; ok {
			row["delete"] = 1 + bit(forced)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (s *Server) summary(g *Guest) object {
	row := object{
		"vmid": g.VMID, "name": g.listedName(), "status": g.status(), "uptime": 0,
		"cpus":   cmp.Or(number(g.Config["vcpus"]), min(g.maxCPUs(), s.nodes[g.Node].cpus())),
		"maxmem": int64(memoryOf(g.Config)) << 20,
	}
	if g.Running {
		row["pid"], row["uptime"] = g.PID, int(time.Since(g.Started).Seconds())
	} else if g.hasProcess() {
		row["pid"] = backupPID
	}
	for _, key := range []string{"tags", "lock"} {
		if value, ok := g.Config[key]; ok {
			row[key] = value
		}
	}
	if g.isTemplate() {
		row["template"] = 1
	}
	if g.Type == Container {
		row["type"] = Container
	}
	return row
}

// backupPID is below that of any guest or task.
const backupPID = 999

func listGuests(kind Type) handler {
	return func(s *Server, c *call) (any, error) {
		rows := []object{}
		for _, g := range s.sortedGuests() {
			if g.Type != kind || g.Node != c.vars["node"] || !s.holds(c, guestPath(g.VMID), "VM.Audit") {
				continue
			}
			row := s.summary(g)
			if isTrue(c.Params["full"]) {
				row["qmpstatus"] = g.qemuStatus()
			}
			rows = append(rows, row)
		}
		return rows, nil
	}
}

func (s *Server) readStatus(_ *call, g *Guest) (any, error) {
	answer := s.summary(g)
	answer["ha"] = object{"managed": 0}
	if g.isManaged() {
		answer["ha"] = object{"managed": 1, "state": g.haState()}
	}
	if g.Type == VM {
		answer["qmpstatus"] = g.qemuStatus()
	}
	if g.hasAgent() {
		answer["agent"] = 1
	}
	return answer, nil
}
