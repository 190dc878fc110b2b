package pvesim

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// properties is an option's value, such as virtio=MAC,bridge=vmbr0, taken apart.
type properties map[string]string

// parseProperties files the part that has no name under main.
func parseProperties(value, main string) properties {
	p := properties{}
	for part := range strings.SplitSeq(value, ",") {
		if name, v, named := strings.Cut(part, "="); named {
			p[name] = v
		} else if part != "" {
			p[main] = part
		}
	}
	return p
}

// join prints first, and then the properties by name, as Proxmox stores them.
func (p properties) join(first string) string {
	parts := []string{first}
	for _, name := range sortedKeys(p) {
		parts = append(parts, name+"="+p[name])
	}
	return strings.Join(parts, ",")
}

func (p properties) take(name string) string {
	value := p[name]
	delete(p, name)
	return value
}

func (p properties) differ(q properties, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return p[name] != q[name] })
}

func memoryOf(options map[string]string) int {
	return cmp.Or(number(parseProperties(options["memory"], "current")["current"]), 512)
}

type drive struct {
	file string // a volume, STORE:GIGABYTES for a new one, or none
	properties
}

func isDrive(key string) bool {
	drives := []string{"ide", "sata", "scsi", "virtio", "efidisk", "tpmstate", "rootfs", "mp"}
	return slices.Contains(drives, family(key))
}

func isUnused(key string) bool { return family(key) == "unused" }

func parseDrive(value string) drive {
	p := parseProperties(value, "file")
	return drive{cmp.Or(p.take("file"), p.take("volume")), p}
}

func (d drive) String() string    { return d.join(d.file) }
func (d drive) isCloudInit() bool { return cloudInitPattern.MatchString(d.file) }
func (d drive) isCD() bool        { return d.properties["media"] == "cdrom" || d.isCloudInit() }

func (d drive) store() string {
	store, _, _ := strings.Cut(d.file, ":")
	return store
}

var newVolumePattern = regexp.MustCompile(`^[^/:\s]+:(\d+(?:\.\d+)?)$`)

// newSize reports whether the drive asks for a new volume, and of how many bytes.
func (d drive) newSize() (int64, bool) {
	m := newVolumePattern.FindStringSubmatch(d.file)
	if m == nil {
		return 0, false
	}
	return parseSize(m[1] + "G")
}

const sizeUnits = "KMGT"

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)([KMGT]?)$`)

func parseSize(text string) (int64, bool) {
	m := sizePattern.FindStringSubmatch(text)
	if m == nil {
		return 0, false
	}
	size, err := strconv.ParseFloat(m[1], 64)
	if m[2] != "" {
		size *= float64(int64(1) << (10 * (strings.Index(sizeUnits, m[2]) + 1)))
	}
	return int64(size), err == nil
}

func formatSize(size int64) string {
	unit := ""
	for i := 0; i < len(sizeUnits) && size > 0 && size%1024 == 0; i++ {
		size, unit = size/1024, sizeUnits[i:i+1]
	}
	return fmt.Sprint(size, unit)
}

var macPattern = regexp.MustCompile(`(?i)([0-9a-f]{2}:){5}[0-9a-f]{2}`)

// parseCard reads both of a VM's spellings: virtio=MAC, and model=virtio,macaddr=MAC.
func parseCard(value string) properties {
	p := parseProperties(value, "model")
	for _, model := range cardModels {
		if mac, ok := p[model]; ok {
			p["model"], p["macaddr"] = model, mac
			delete(p, model)
		}
	}
	for _, name := range cardSchema.flags {
		if p[name] != "" {
			p[name] = normalFlag(p[name])
		}
	}
	return p
}

func bootOrder(options map[string]string) []string {
	return splitList(parseProperties(options["boot"], "legacy")["order"])
}
