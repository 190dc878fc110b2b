package pvesim

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"strconv"
	"time"
)

// typed returns a value as the API sends it: a number where the schema has one.
func (g *Guest) typed(key, value string) any {
	if o, _ := lookupOption(g.Type, key); o.numeric {
		if n, err := strconv.Atoi(value); err == nil {
			return n
		}
	}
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
	for key, value := range options {
		answer[key] = g.typed(key, value)
	}
	return answer, nil
}

func (s *Server) readPending(_ *call, g *Guest) (any, error) {
	keys := maps.Clone(g.Config)
	maps.Copy(keys, g.Pending)
	rows := []object{{"key": "digest", "value": g.digest()}}
	for _, key := range sortedKeys(keys) {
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

func (g *Guest) summary() object {
	row := object{
		"vmid": g.VMID, "name": g.listedName(), "status": g.status(), "uptime": 0,
		"cpus":   cmp.Or(number(g.Config["cores"]), 1) * cmp.Or(number(g.Config["sockets"]), 1),
		"maxmem": int64(memoryOf(g.Config)) << 20,
	}
	if g.Running {
		row["pid"], row["uptime"] = g.PID, int(time.Since(g.Started).Seconds())
	}
	for _, key := range []string{"tags", "lock", "template"} {
		if value, ok := g.Config[key]; ok {
			row[key] = g.typed(key, value)
		}
	}
	if g.Type == Container {
		row["type"] = Container
	}
	return row
}

func (s *Server) listGuests(c *call, kind Type) []object {
	rows := []object{}
	for _, g := range s.sortedGuests() {
		if g.Type == kind && g.Node == c.vars["node"] && s.holds(c, guestPath(g.VMID), "VM.Audit") {
			rows = append(rows, g.summary())
		}
	}
	return rows
}

func (s *Server) readStatus(_ *call, g *Guest) (any, error) {
	answer := g.summary()
	answer["ha"] = object{"managed": bit(g.HA)}
	if g.Type == VM {
		answer["qmpstatus"] = g.status()
	}
	if g.hasAgent() {
		answer["agent"] = 1
	}
	return answer, nil
}
