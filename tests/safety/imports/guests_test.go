package imports

import (
	"maps"
	"net/url"
	"strings"

	"fleet.vms/internal/pvesim"
)

const (
	sshKey   = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl ada@example.com"
	password = "a-cloud-init-password"
	notes    = "# Größe 日本語\n\n  \"quoted\" ${var.x} %{ if true }$${y} \\n\nEOT is no end here\n</div>"
)

// addVaried makes guests as the web UI, qm, pct and the community's scripts do, today and years ago.
// It returns their hosts, each as HOST=VMID.
func addVaried(sim *pvesim.Server) []string {
	// add makes a guest, and then changes its options with no check. An empty value removes one.
	add := func(g pvesim.Guest, raw options) {
		sim.AddGuest(g)
		sim.Edit(g.VMID, func(g *pvesim.Guest) {
			maps.Copy(g.Config, raw)
			maps.DeleteFunc(g.Config, func(_, value string) bool { return value == "" })
		})
	}
	ui := func(vmid int, name string, more options) pvesim.Guest {
		g := pvesim.Guest{VMID: vmid, Running: true, Config: options{
			"name": name, "cores": "2", "sockets": "1", "cpu": "x86-64-v2-AES", "memory": "2048", "numa": "0",
			"ostype": "l26", "scsihw": "virtio-scsi-single", "scsi0": "local-lvm:32,iothread=1",
			"ide2": "none,media=cdrom", "net0": "virtio,bridge=vmbr0,firewall=1",
		}}
		maps.Copy(g.Config, more)
		return g
	}
	pct := func(vmid int, name string, more options) pvesim.Guest {
		g := pvesim.Guest{VMID: vmid, Type: pvesim.Container, Running: true, Config: options{
			"hostname": name, "arch": "amd64", "cores": "1", "memory": "512", "swap": "512", "ostype": "debian",
			"rootfs": "local-lvm:8", "unprivileged": "1", "net0": "name=eth0,bridge=vmbr0,ip=dhcp",
		}}
		maps.Copy(g.Config, more)
		return g
	}

	add(ui(100, "plain", nil), nil)
	add(ui(101, "router", options{
		"net1": "virtio,bridge=vmbr1,tag=20,mtu=1,queues=2", "net2": "e1000,bridge=vmbr1,trunks=10;20,link_down=1,rate=12.5",
		"onboot": "1", "startup": "order=1,up=30", "protection": "1", "agent": "1", "tags": "net;Core",
	}), nil)
	add(ui(102, "Win11.example.com", options{
		"bios": "ovmf", "machine": "q35", "ostype": "win11", "cpu": "host,hidden=1,flags=+pcid", "balloon": "1024",
		"efidisk0": "local-lvm:1,efitype=4m,pre-enrolled-keys=1", "tpmstate0": "local-lvm:1,version=v2.0",
		"ide0": "local:iso/fleet-nixos-installer.iso,media=cdrom", "localtime": "1", "vga": "qxl,memory=32",
		"audio0": "device=ich9-intel-hda,driver=none", "agent": "1,fstrim_cloned_disks=1", "keyboard": "de",
	}), nil)
	add(ui(103, "nas", options{
		"machine": "q35", "hostpci0": "0000:01:00,pcie=1,x-vga=1", "hostpci2": "0000:02:00.0,rombar=0,legacy-igd=1",
		"usb0": "host=1a86:7523", "usb2": "host=1-2,usb3=1", "usb5": "host=spice", "numa": "1", "rng0": "source=/dev/urandom",
		"scsi1": "/dev/disk/by-id/ata-DISK_1,backup=0,serial=D1,size=3907018584K", "args": "-cpu host,kvm=off",
		"scsi2": "local-zfs:4,wwn=0x5000c50015ea71ac,mbps_rd=50", "hotplug": "disk,network,usb,cloudinit",
	}), nil)
	add(pvesim.Guest{VMID: 104, Running: true, Config: options{
		"name": "ancient", "memory": "768", "ide0": "local-lvm:10,cache=writeback", "ide3": "local-lvm:2",
		"virtio0": "nfs:5,format=qcow2", "net0": "rtl8139,bridge=vmbr0", "ostype": "other",
	}}, options{"boot": "cdn", "bootdisk": "ide0", "meta": "", "vmgenid": "", "smbios1": ""})
	add(pvesim.Guest{VMID: 105}, nil)
	add(ui(106, "cloud", options{
		"ide2": "local-zfs:cloudinit", "ciuser": "ada", "cipassword": password, "ciupgrade": "0", "agent": "enabled=1",
		"sshkeys": url.PathEscape(sshKey + "\n"), "ipconfig0": "ip=192.0.2.16/24,gw=192.0.2.1,ip6=auto",
		"nameserver": "192.0.2.53 192.0.2.54", "searchdomain": "example.com", "serial0": "socket", "vga": "serial0",
		"cicustom": "vendor=local:snippets/vendor.yml",
	}), nil)
	add(ui(107, "worn", options{
		"scsi1": "local-zfs:0.5", "scsi2": "local-zfs:2.2", "scsi3": "local-zfs:3", "description": notes,
	}), nil)
	sim.Set(107, options{"scsi3": ""})
	sim.TakeSnapshot(107, "before")
	sim.Set(107, options{"cores": "4"})
	template := ui(900, "golden", options{"template": "1", "scsi0": "local-zfs:8"})
	template.Running = false
	add(template, nil)
	linked := ui(108, "linked", options{"scsi0": "local-zfs:8", "description": "  indented,\r\nfrom Windows"})
	linked.Pool, linked.Running = "lab", false
	add(linked, options{"scsi0": "local-zfs:base-900-disk-0/vm-108-disk-0,size=8G"})
	underHA := ui(109, "db", options{
		"scsi0": "ceph:16,discard=on,ssd=1,werror=stop", "description": `one line, ${a} $${b} %%{c} "d"`,
	})
	underHA.HA, underHA.Node = true, "pve2"
	add(underHA, nil)
	add(ui(110, "twin", nil), nil)
	add(ui(111, "TWIN", options{"ide2": "local-lvm:1", "ide3": "local-lvm:cloudinit", "ipconfig0": "ip=dhcp"}), nil)
	add(ui(112, "2048", options{
		"serial1": "socket", "watchdog": "model=i6300esb,action=reset", "net1": "virtio,bridge=vmbr1,tag=7",
		"ipconfig1": "ip=198.51.100.2/24",
	}), nil)

	add(pct(200, "pihole", options{
		"features": "keyctl=1,nesting=1", "onboot": "1", "tags": "adblock;community-script", "timezone": "host",
		"description": "<div align='center'>\n  <h2>Pi-hole LXC</h2>\n  \n</div>",
	}), nil)
	media := pct(201, "media", options{
		"mp0": "local-zfs:16,mp=/data,backup=1", "mp1": "/mnt/tank,mp=/media,ro=1", "unprivileged": "0",
		"net0": "name=eth0,bridge=vmbr0,ip=192.0.2.21/24,gw=192.0.2.1,tag=30", "nameserver": "192.0.2.53",
		"features": "mount=nfs;cifs", "dev0": "/dev/dri/renderD128,gid=104", "env": "DB_PASSWORD=" + password,
	})
	media.Pool = "lab"
	add(media, options{
		"lxc.cgroup2.devices.allow": "c 10:200 rwm", "lxc.mount.entry": "/dev/net/tun dev/net/tun none bind,create=file",
		"lxc.idmap": "u 0 100000 65536",
	})
	odd := pct(202, "localhost", options{
		"rootfs": "local-zfs:0.5", "mp2": "/srv,mp=/srv", "ostype": "unmanaged", "net0": "name=eth0,bridge=vmbr0",
		"net1": "name=eth1,bridge=vmbr1,ip=192.0.2.22/24,link_down=1",
	})
	odd.Running = false
	add(odd, options{"cores": "", "swap": ""})

	return strings.Fields(`plain=100 router=101 win11.example.com=102 nas=103 ancient=104 vm-105=105 cloud=106 worn=107
		linked=108 db=109 twin-110=110 twin-111=111 2048=112 pihole=200 media=201 localhost-202=202`)
}
