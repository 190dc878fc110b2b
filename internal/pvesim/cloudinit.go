package pvesim

import "maps"

// cloudInitValues returns the options that feed the cloud-init drive, or none if the guest has no such drive.
func (g *Guest) cloudInitValues() map[string]string {
	values := map[string]string{}
	hasDrive := false
	for key, value := range g.Config {
		switch {
		case isDrive(key):
			hasDrive = hasDrive || parseDrive(value).isCloudInit()
		case family(key) == "net":
			values[key] = g.MAC(key)
		case key == "name" || isCloudInitOption(key):
			values[key] = value
		}
	}
	if !hasDrive {
		return nil
	}
	return values
}

// readCloudInit compares the options with the drive. After a rebuild nothing shows that a restart is owed.
func (s *Server) readCloudInit(_ *call, g *Guest) (any, error) {
	now := g.cloudInitValues()
	keys := map[string]string{}
	maps.Copy(keys, g.seed)
	maps.Copy(keys, now)
	rows := []object{}
	for _, key := range sortedKeys(keys) {
		row := object{"key": key}
		if old, ok := g.seed[key]; ok {
			row["value"] = g.typed(key, old)
		}
		if value, ok := now[key]; !ok {
			row["delete"] = 1
		} else if value != g.seed[key] {
			row["pending"] = g.typed(key, value)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (s *Server) rebuildCloudInit(_ *call, g *Guest) (any, error) {
	return nil, s.withGuestLock(g, func() error {
		if err := g.checkLock(); err != nil {
			return err
		}
		g.seed = g.cloudInitValues()
		if g.seed != nil {
			s.effect(g, "cloudinit", "")
		}
		return nil
	})
}

// Booted returns the value of a cloud-init option, such as ipconfig0 or
// nameserver, that the guest read at its last start.
func (g Guest) Booted(key string) string { return g.booted[key] }
