package pvesim

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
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

var sshKeyPattern = regexp.MustCompile(`(?:^|\s)((?:sk-)?(?:ssh|ecdsa)-\S+)\s+(\S+)`)

// checkSSHKeys stands for ssh-keygen. With no layout a key need only look like one, as a test's stand-in does.
func (s *Server) checkSSHKeys(options map[string]string) error {
	text, _ := url.PathUnescape(options["sshkeys"])
	for line := range strings.Lines(text) {
		m := sshKeyPattern.FindStringSubmatch(line)
		if strings.TrimSpace(line) != "" && (m == nil || s.options.Layout != nil && !isSSHKey(m[1], m[2])) {
			return errors.New("SSH public key validation error")
		}
	}
	return nil
}

// isSSHKey reports whether the text holds whole fields, each after its length: the key's kind, and its numbers.
func isSSHKey(kind, text string) bool {
	blob, err := base64.StdEncoding.DecodeString(text)
	var fields [][]byte
	for len(blob) >= 4 && int(binary.BigEndian.Uint32(blob)) <= len(blob)-4 {
		end := 4 + int(binary.BigEndian.Uint32(blob))
		fields, blob = append(fields, blob[4:end]), blob[end:]
	}
	whole := len(blob) == 0 || strings.Contains(kind, "-cert-") // a certificate has other fields too
	return err == nil && whole && len(fields) > 1 && bytes.Equal(fields[0], []byte(kind))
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
