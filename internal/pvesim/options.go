package pvesim

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// option is what the API's schema says of one key of a guest's configuration.
type option struct {
	privileges []string // any one will do; none means root only
	numeric    bool
	count      int // for an indexed family such as scsi, how many there are
	check      func(string) error
}

func needs(privileges ...string) option {
	for i := range privileges {
		privileges[i] = "VM.Config." + privileges[i]
	}
	return option{privileges: privileges}
}

func (o option) times(count int) option { o.count = count; return o }

func (o option) with(check func(string) error) option { o.check = check; return o }

func (o option) flag() option {
	o.numeric = true
	return o.with(func(v string) error {
		if v != "0" && v != "1" {
			return fmt.Errorf("type check ('boolean') failed - got '%s'", v)
		}
		return nil
	})
}

func (o option) atLeast(least int) option {
	o.numeric = true
	return o.with(func(v string) error { return checkRange(v, least, 1<<31-1) })
}

func (o option) oneOf(words string) option {
	return o.with(func(v string) error { return checkEnum(v, words) })
}

var (
	rootOnly  = option{}
	cpu       = needs("CPU")
	memory    = needs("Memory")
	hardware  = needs("HWType")
	general   = needs("Options")
	disk      = needs("Disk")
	network   = needs("Network")
	cloudInit = needs("Cloudinit", "Network")
)

var vmOptions = map[string]option{
	"cores": cpu.atLeast(1), "sockets": cpu.atLeast(1), "vcpus": cpu.atLeast(1), "cpu": cpu, "numa": cpu.flag(),
	"cpulimit": cpu, "cpuunits": cpu.atLeast(1), "numa#": cpu.times(8),
	"memory": memory.with(checkMemory), "balloon": memory.atLeast(0), "shares": memory.atLeast(0),
	"smbios1": hardware.with(checkSMBIOS), "machine": hardware, "vga": hardware,
	"acpi": hardware.flag(), "kvm": hardware.flag(),
	"tablet": hardware.flag(), "hotplug": hardware, "watchdog": hardware, "audio0": hardware, "rng0": hardware,
	"scsihw":  hardware.oneOf("lsi lsi53c810 virtio-scsi-pci virtio-scsi-single megasas pvscsi"),
	"serial#": hardware.times(4), "usb#": hardware.times(14),
	"hostpci#": hardware.times(16), "virtiofs#": disk.times(10),
	"name": general.with(checkDNSName), "agent": general, "bios": general.oneOf("seabios ovmf"), "description": general,
	"ostype": general.oneOf("other wxp w2k w2k3 w2k8 wvista win7 win8 win10 win11 l24 l26 solaris"),
	"onboot": general.flag(), "protection": general.flag(), "template": general.flag(), "localtime": general.flag(),
	"reboot": general.flag(), "keyboard": general, "startup": general,
	"tags": general.with(checkTags), "vmgenid": general,
	"boot": disk, "bootdisk": disk, "unused#": disk.times(256), "efidisk#": disk.times(1), "tpmstate#": disk.times(1),
	"ide#": disk.times(4).with(checkDrive), "sata#": disk.times(6).with(checkDrive),
	"scsi#": disk.times(31).with(checkDrive), "virtio#": disk.times(16).with(checkDrive),
	"net#":      network.times(32).with(checkCard),
	"ipconfig#": cloudInit.times(32).with(checkIPConfig), "nameserver": cloudInit.with(checkAddresses),
	"searchdomain": cloudInit,
	"ciuser":       cloudInit, "cipassword": cloudInit, "sshkeys": cloudInit,
	"citype": cloudInit, "cicustom": cloudInit, "ciupgrade": cloudInit.flag(),
	"args": rootOnly, "affinity": rootOnly, "arch": rootOnly, "hugepages": rootOnly, "keephugepages": rootOnly.flag(),
	"hookscript": rootOnly, "amd-sev": rootOnly, "ivshmem": rootOnly, "lock": rootOnly,
}

var containerOptions = map[string]option{
	"cores": cpu.atLeast(1), "cpulimit": cpu, "cpuunits": cpu.atLeast(0),
	"memory": memory.atLeast(16), "swap": memory.atLeast(0),
	"rootfs": disk, "mp#": disk.times(256), "unused#": disk.times(256),
	"net#": network.times(32), "hostname": network.with(checkDNSName),
	"nameserver": network.with(checkAddresses), "searchdomain": network,
	"arch": general, "cmode": general.oneOf("shell console tty"), "console": general.flag(), "tty": general.atLeast(0),
	"description": general, "onboot": general.flag(), "ostype": general,
	"protection": general.flag(), "startup": general,
	"tags": general.with(checkTags), "template": general.flag(), "unprivileged": general.flag(), "features": general,
	"timezone": general, "env": general, "entrypoint": general, "lock": general,
	"hookscript": rootOnly, "dev#": rootOnly.times(256),
}

func lookupOption(kind Type, key string) (option, bool) {
	table := vmOptions
	if kind == Container {
		table = containerOptions
	}
	if o, ok := table[key]; ok {
		return o, !strings.HasSuffix(key, "#")
	}
	name := family(key)
	o, ok := table[name+"#"]
	return o, ok && name != key && number(key[len(name):]) < o.count
}

func isCloudInitOption(key string) bool {
	o, _ := lookupOption(VM, key)
	return slices.Equal(o.privileges, cloudInit.privileges)
}

// checkOptions is the schema's verdict, which comes before any privilege or lock.
func checkOptions(kind Type, options map[string]string) error {
	for _, key := range sortedKeys(options) {
		o, known := lookupOption(kind, key)
		if !known {
			return badParam(key,
				"property is not defined in schema and the schema does not allow additional properties")
		}
		if o.check == nil {
			continue
		}
		if err := o.check(options[key]); err != nil {
			return badParam(key, "%v", err)
		}
	}
	return nil
}

func checkRange(value string, least, most int) error {
	switch n, err := strconv.Atoi(value); {
	case err != nil:
		return fmt.Errorf("type check ('integer') failed - got '%s'", value)
	case n < least:
		return fmt.Errorf("value must have a minimum value of %d", least)
	case n > most:
		return fmt.Errorf("value may only have a maximum value of %d", most)
	}
	return nil
}

func checkEnum(value, words string) error {
	if all := strings.Fields(words); !slices.Contains(all, value) {
		return fmt.Errorf("value '%s' does not have a value in the enumeration '%s'", value, strings.Join(all, ", "))
	}
	return nil
}

var (
	dnsNamePattern = regexp.MustCompile(`(?i)^([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)*[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	tagPattern     = regexp.MustCompile(`(?i)^[a-z0-9_][a-z0-9_+.-]*$`)
	uuidPattern    = regexp.MustCompile(`(?i)^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

func checkDNSName(value string) error {
	if !dnsNamePattern.MatchString(value) {
		return errors.New("invalid format - value does not look like a valid DNS name")
	}
	return nil
}

func checkTags(value string) error {
	for _, tag := range splitList(value) {
		if !tagPattern.MatchString(tag) {
			return fmt.Errorf("invalid format - invalid characters in tag '%s'", tag)
		}
	}
	return nil
}

func checkSMBIOS(value string) error {
	if id, ok := parseProperties(value, "")["uuid"]; ok && !uuidPattern.MatchString(id) {
		return errors.New("invalid format - format error\nuuid: value does not match the regex pattern")
	}
	return nil
}

func checkMemory(value string) error {
	return checkRange(parseProperties(value, "current")["current"], 16, 1<<31-1)
}

func checkAddresses(value string) error {
	for _, address := range splitList(value) {
		if _, err := netip.ParseAddr(address); err != nil && checkDNSName(address) != nil {
			return errors.New("invalid format - value does not look like a valid address")
		}
	}
	return nil
}

func checkIPConfig(value string) error {
	p := parseProperties(value, "")
	ip, gateway := p["ip"], p["gw"]
	if prefix, err := netip.ParsePrefix(ip); ip != "" && ip != "dhcp" && (err != nil || !prefix.Addr().Is4()) {
		return errors.New("invalid format - format error\nip: " +
			"value does not look like a valid ipv4 network configuration")
	}
	if address, err := netip.ParseAddr(gateway); gateway != "" && (err != nil || !address.Is4()) {
		return errors.New("invalid format - format error\ngw: value does not look like a valid IPv4 address")
	}
	return nil
}

func checkCard(value string) error {
	p := parseCard(value)
	if tag, ok := p["tag"]; ok {
		if err := checkRange(tag, 1, 4094); err != nil {
			return fmt.Errorf("invalid format - format error\ntag: %w", err)
		}
	}
	return checkEnum(p["model"], strings.Join(cardModels, " "))
}

func checkDrive(value string) error {
	if parseDrive(value).file == "" {
		return errors.New("invalid format - format error\nfile: property is missing and it is not optional")
	}
	return nil
}
