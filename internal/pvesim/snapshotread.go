package pvesim

import (
	"net/http"
	"slices"
)

// listSnapshots ends with a row named current, which is no snapshot.
func (s *Server) listSnapshots(_ *call, g *Guest) (any, error) {
	var rows []object
	add := func(row object, parent string) {
		if parent != "" {
			row["parent"] = parent
		}
		rows = append(rows, row)
	}
	for _, snapshot := range g.Snapshots {
		config := snapshot.Config
		row := object{"name": snapshot.Name, "description": config["description"], "snaptime": number(config["snaptime"])}
		if g.Type == VM {
			row["vmstate"] = bit(config["vmstate"] != "")
		}
		add(row, config["parent"])
	}
	add(object{"name": "current", "description": "You are here!", "digest": g.digest(), "running": bit(g.Running)},
		g.Config["parent"])
	return rows, nil
}

func (s *Server) readSnapshot(c *call, g *Guest) (any, error) {
	return g.snapshotConfig(c.vars["snapname"])
}

// readConfigAt answers GET config?snapshot=NAME.
func (g *Guest) readConfigAt(c *call, name string) (any, error) {
	if isTrue(c.Params["current"]) {
		const text = "cannot use 'snapshot' parameter with 'current'"
		return nil, &refusal{http.StatusBadRequest, "Parameter verification failed.",
			map[string]string{"snapshot": text, "current": text}}
	}
	answer, err := g.snapshotConfig(name)
	if err != nil {
		return nil, err
	}
	answer["digest"] = g.digest()
	return answer, nil
}

func (g *Guest) snapshotConfig(name string) (object, error) {
	options, err := g.optionsAt(name)
	if err != nil {
		return nil, err
	}
	answer := object{}
	for key, value := range options {
		answer[key] = g.typed(key, value)
	}
	answer["snaptime"] = number(options["snaptime"])
	return answer, nil
}

// allCan reports whether each disk among the options has the feature.
func (s *Server) allCan(f feature, options map[string]string, snapshot string) bool {
	return !slices.ContainsFunc(disksOf(options), func(id string) bool { return !s.can(f, id, snapshot) })
}

// readFeature also names the nodes that have all of the guest's volumes.
func (s *Server) readFeature(c *call, g *Guest) (any, error) {
	options, err := g.optionsAt(c.Params["snapname"])
	if err := firstError(s.checkFindable(g), err); err != nil {
		return nil, err
	}
	nodes := sortedKeys(s.nodes)
	if s.usesLocalStore(options) {
		nodes = []string{g.Node}
	}
	has := s.allCan(feature(c.Params["feature"]), options, c.Params["snapname"])
	return object{"hasFeature": bit(has), "nodes": nodes}, nil
}
