package pvesim

import (
	"fmt"
	"slices"
)

func hasCloudInitDrive(options map[string]string) bool {
	return slices.ContainsFunc(driveKeys(options), func(key string) bool { return parseDrive(options[key]).isCloudInit() })
}

func feedsCloudInit(key string) bool {
	return key == "name" || family(key) == "net" || isCloudInitOption(key)
}

// buildCloudInit writes the cloud-init drive, if the guest has one, from the options in force.
func (g *Guest) buildCloudInit() {
	g.seed, g.CloudInitWas = nil, nil
	if !hasCloudInitDrive(g.Config) {
		return
	}
	g.seed = map[string]string{}
	for key, value := range g.Config {
		if family(key) == "net" {
			g.seed[key] = g.MAC(key)
		} else if feedsCloudInit(key) {
			g.seed[key] = value
		}
	}
}

// checkSnippets looks for the files that the cloud-init drive is to be built from, if a layout says which there are.
func (s *Server) checkSnippets(g *Guest) error {
	if s.options.Layout == nil || !hasCloudInitDrive(g.Config) {
		return nil
	}
	files := parseProperties(g.Config["cicustom"], "")
	for _, part := range []string{"network", "user", "meta", "vendor"} {
		id := files[part]
		if id == "" {
			continue
		}
		name, err := s.parseVolume(id)
		if err == nil && name.content != "snippets" {
			return fmt.Errorf("%s is not in the snippets directory", id)
		}
		if _, err := s.activate(g.Node, id); err != nil {
			return err
		}
	}
	return nil
}

// noteForCloudInit keeps what the drive holds of an option that changed on the running guest.
// Proxmox notes nothing for a stopped one, whose next start builds the drive anyway.
func (g *Guest) noteForCloudInit(key, old, value string) {
	if !feedsCloudInit(key) || !hasCloudInitDrive(g.Config) {
		return
	}
	g.CloudInitWas = editable(g.CloudInitWas)
	if _, noted := g.CloudInitWas[key]; !noted {
		g.CloudInitWas[key] = old
	}
	if g.CloudInitWas[key] == value {
		delete(g.CloudInitWas, key)
	}
}

// readCloudInit has rows for only some of what feeds the drive: a name, an address or a card shows when it
// is added or removed, but not when it changes. After a rebuild nothing shows that a restart is owed.
func (s *Server) readCloudInit(_ *call, g *Guest) (any, error) {
	rows := []object{}
	for _, key := range sortedKeys(merge(g.Config, g.CloudInitWas)) {
		value := g.Config[key]
		was, noted := g.CloudInitWas[key]
		isSet := value != "" && value != "0"
		switch {
		case noted && was == "":
			rows = append(rows, object{"key": key, "pending": g.typed(key, value)})
		case noted && !isSet:
			rows = append(rows, object{"key": key, "delete": 1})
		case !isSet || !isCloudInitOption(key) || family(key) == "ipconfig":
		case noted && was != "0":
			rows = append(rows, object{"key": key, "value": hidden(key, was), "pending": g.typed(key, value)})
		default:
			rows = append(rows, object{"key": key, "value": g.typed(key, value)})
		}
	}
	return rows, nil
}

func (s *Server) rebuildCloudInit(_ *call, g *Guest) (any, error) {
	return nil, s.withGuestLock(g, func() error {
		if err := firstError(g.checkLock(), s.checkSnippets(g)); err != nil {
			return err
		}
		g.buildCloudInit()
		if g.seed != nil {
			s.effect(g, "cloudinit", "")
		}
		return nil
	})
}

// Booted returns the value of a cloud-init option, such as ipconfig0 or
// nameserver, that the guest read at its last start.
func (g Guest) Booted(key string) string { return g.booted[key] }
