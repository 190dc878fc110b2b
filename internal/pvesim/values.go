package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// blank is how an empty value comes back from Proxmox's configuration file.
const blank = " "

// stored returns an option's value as Proxmox keeps it, or "" if it keeps none.
func (s *Server) stored(c *call, g *Guest, key, value string) (string, error) {
	o, _ := lookupOption(g.Type, key)
	switch trimmed := strings.TrimSpace(value); {
	case isDrive(key):
		return s.provide(c, g, key, parseDrive(value))
	case family(key) == "net":
		return s.completeCard(g.Type, value), nil
	case g.Type == Container:
		return storedOnContainer(key, value), nil
	case key == "description":
		return strings.TrimRight(value, " \t\r\n"), nil
	case c != nil && strings.ContainsAny(value, "\r\n") && key != "cipassword" && key != "tags":
		return "", fmt.Errorf("unable to parse value of '%s' - property contains a line feed", key)
	case key == "vmgenid" && value == "1":
		return uuid.NewString(), nil
	case trimmed == "" && o.rule.check(key, blank) == nil:
		return blank, nil
	case key == "cpuunits":
		return strconv.Itoa(min(number(value), 10000)), nil // the most that cgroup v2 takes
	case o.numeric && integerPattern.MatchString(value):
		return strconv.Itoa(number(value)), nil
	default:
		return trimmed, nil
	}
}

func storedOnContainer(key, value string) string {
	switch {
	case key == "tags":
		return normalTags(value)
	case key == "description" && value != "":
		return strings.TrimRight(value, "\n") + "\n"
	}
	return value
}

func (s *Server) newMAC() string {
	n := s.next()
	return fmt.Sprintf("BC:24:11:%02X:%02X:%02X", n>>16&0xff, n>>8&0xff, n&0xff)
}

// completeCard gives a card that was sent with no MAC a new one, even if it had one before.
func (s *Server) completeCard(kind Type, value string) string {
	if kind == Container {
		p := parseProperties(value, "name")
		p["hwaddr"], p["type"] = cmp.Or(p["hwaddr"], s.newMAC()), "veth"
		return p.join("name=" + p.take("name"))
	}
	p := parseCard(value)
	return p.join(p.take("model") + "=" + cmp.Or(p.take("macaddr"), s.newMAC()))
}

// resolveCDAlias turns the option cdrom into the drive that it stands for.
func resolveCDAlias(options map[string]string) {
	if value := properties(options).take("cdrom"); value != "" {
		if !strings.Contains(value, "media=") {
			value += ",media=cdrom"
		}
		options["ide2"] = value
	}
}

// normalizeDrives checks what the schema cannot, and gives each drive's properties their proper names and flags.
func (s *Server) normalizeDrives(g *Guest, options map[string]string) error {
	if g.Type == VM {
		for _, key := range driveKeys(options) {
			p, err := driveSchemas[family(key)].parse(options[key])
			if err != nil || !fitTogether(key, p) {
				return badParam(key, "unable to parse drive options")
			}
			options[key] = p.join(p.take("file"))
		}
	}
	return s.checkDriveLines(options)
}

// checkCombination refuses properties that are each valid, but not together.
func checkCombination(key, value string) error {
	p := parseProperties(value, "type")
	intel := p["viommu"] == "intel"
	switch {
	case key == "vga" && p["clipboard"] != "" && (p["type"] == "none" || strings.HasPrefix(p["type"], "serial")):
		return fmt.Errorf("vga type %s is not compatible with VNC clipboard", p["type"])
	case key != "machine":
		return nil
	case intel && !strings.Contains(p["type"], "q35"):
		return errors.New("to use Intel vIOMMU please set the machine type to q35")
	case intel && !slices.Contains([]string{"", "39", "48"}, p["aw-bits"]):
		return errors.New("Intel vIOMMU supports only 39 or 48 bits as address width") //nolint:staticcheck // its words
	case p["aw-bits"] != "" && p["viommu"] == "":
		return errors.New("cannot set aw-bits if no vIOMMU is configured")
	}
	return nil
}

const qemuVersion = "10.1"

// pinnedMachine gives Windows a machine of a fixed version, since it takes a new one for new hardware.
func pinnedMachine(machine, ostype string) string {
	p := parseProperties(machine, "type")
	kind := p.take("type")
	versioned := map[string]string{"": "pc-i440fx-", "pc": "pc-i440fx-", "q35": "pc-q35-", "virt": "virt-"}[kind]
	if versioned != "" && strings.HasPrefix(ostype, "w") {
		kind = versioned + qemuVersion
	}
	return strings.TrimPrefix(p.join(kind), ",")
}
