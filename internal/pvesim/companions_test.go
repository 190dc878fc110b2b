package pvesim_test

import (
	"testing"

	"fleet.vms/internal/pvesim"
)

// In each, VMs 100 and 101 run on pve1, and container 200 is stopped there. They follow Proxmox's source.
var companionStories = map[string]string{
	"an HA entry keeps its settings": `
		POST /cluster/ha/resources sid=100 max_restart=3 comment=x => 200 OK
		POST /cluster/ha/resources sid=vm:100 => 500 create resource failed: resource ID 'vm:100' already defined
		POST /cluster/ha/resources sid=vm:200 => guest with ID 200 is not a VM
		POST /cluster/ha/resources sid=vm:999 => resource 'vm:999' does not exist in cluster
		POST /cluster/ha/resources sid=vm:101 group=near => ha groups have been migrated to rules
		POST /cluster/ha/groups group=near nodes=pve1 => 500 cannot create group: ha groups have been migrated
		GET /cluster/ha/resources/ct:100 => 500 no such resource 'ct:100'
		GET /cluster/ha/resources/vm:100 => "max_restart":3,"sid":"vm:100","type":"vm"
		PUT /cluster/ha/resources/vm:100 digest=0123 comment=y => detected modified configuration
		PUT /cluster/ha/resources/vm:100 delete=comment,colour => no such option 'colour'
		GET /cluster/ha/resources type=vm => "comment":"x"
		GET /cluster/ha/resources type=ct => {"data":[]}
		DELETE /cluster/ha/resources/vm:101 => cannot delete service 'vm:101', not HA managed!`,
	"a power call rewrites the entry, unless that is ignored": `
		POST /cluster/ha/resources sid=vm:100 state=started => 200 OK
		POST VM/status/shutdown => task: OK
		GET /cluster/ha/resources/vm:100 => "state":"stopped"
		PUT /cluster/ha/resources/vm:100 state=ignored => 200 OK
		POST VM/status/start => task: OK
		GET /cluster/ha/resources/vm:100 => "state":"ignored"
		POST /cluster/ha/resources/vm:100/migrate node=pve2 => 500 resource 'vm:100' is not HA managed
		POST VM/status/stop => task: OK
		DELETE VM => used in HA resources and purge parameter not set`,
	"rules must not contradict each other": `
		POST /cluster/ha/resources sid=vm:100 => 200 OK
		POST /cluster/ha/rules rule=home type=node-affinity resources=vm:101 nodes=pve1 => unmanaged resource(s) vm:101.
		POST /cluster/ha/resources sid=vm:101 => 200 OK
		POST /cluster/ha/rules rule=home type=node-affinity resources=vm:101 => missing value for required option 'nodes'
		POST /cluster/ha/rules rule=home type=node-affinity resources=vm:101 nodes=pve9 => non-existent node(s) pve9.
		POST /cluster/ha/rules rule=home type=node-affinity resources=vm:101,vm:100 nodes=pve2:0,pve1:1 => 200 OK
		GET /cluster/ha/rules resource=vm:101 => "nodes":"pve1:1,pve2","order":1,"resources":"vm:100,vm:101"
		POST /cluster/ha/rules rule=too type=node-affinity resources=vm:100 nodes=pve3 => already used in another node
		POST /cluster/ha/rules rule=far type=resource-affinity affinity=negative resources=vm:100 => less than two
		POST /cluster/ha/rules rule=far type=resource-affinity affinity=negative resources=vm:100,vm:101 => multiple priorities
		PUT /cluster/ha/rules/home type=node-affinity nodes=pve1 => 200 OK
		POST /cluster/ha/rules rule=far type=resource-affinity affinity=negative resources=vm:100,vm:101 => less nodes than
		PUT /cluster/ha/rules/home type=node-affinity disable=1 => 200 OK
		POST /cluster/ha/rules rule=far type=resource-affinity affinity=negative resources=vm:100,vm:101 => 200 OK
		POST /cluster/ha/rules rule=by type=resource-affinity affinity=positive resources=vm:100,vm:101 => with a negative
		PUT /cluster/ha/rules/home type=node-affinity disable=0 => 200 OK
		GET /cluster/ha/rules/home => "disable":1
		PUT /cluster/ha/rules/home type=node-affinity delete=disable => 400 Rule 'home' is invalid.`,
	"a purge takes the guest out of everything": `
		POST /pools poolid=lab => 200 OK
		PUT /pools poolid=lab vms=200 => 200 OK
		POST /cluster/ha/resources sid=ct:200 state=stopped => 200 OK
		POST /cluster/ha/rules rule=home type=node-affinity resources=ct:200 nodes=pve1 => 200 OK
		POST /nodes/pve1/lxc/200/firewall/rules type=in action=DROP => 200 OK
		DELETE /pools poolid=lab => 500 delete pool failed: pool 'lab' is not empty (contains VM 200)
		DELETE /nodes/pve1/lxc/200 purge=1 => task: OK
		GET /cluster/ha/rules/home => 500 no such ha rule 'home'
		GET /nodes/pve1/lxc/200/firewall/rules => {"data":[]}
		DELETE /pools/lab => 200 OK`,
	"a clone gets its own copy of the firewall, and a migration keeps it": `
		POST /pools poolid=lab => 200 OK
		PUT /pools poolid=lab vms=100 => 200 OK
		POST /cluster/ha/resources sid=vm:100 => 200 OK
		POST VM/firewall/rules type=in action=DROP => 200 OK
		POST /nodes/pve1/qemu/102/firewall/aliases name=left cidr=192.0.2.1 => 200 OK
		POST VM/clone newid=102 => task: OK
		GET /nodes/pve1/qemu/102/firewall/aliases => {"data":[]}
		PUT /nodes/pve1/qemu/102/firewall/rules/0 action=ACCEPT => 200 OK
		GET /cluster/ha/resources => !102
		POST VM/migrate target=pve2 online=1 with-local-disks=1 => task: OK
		GET /nodes/pve2/qemu/100/firewall/rules => "action":"DROP"
		GET /pools/lab => "members":[{"id":"qemu/100","type":"qemu","node":"pve2"
		GET /pools/lab => !102`,
	"a change of a pool is done whole or not at all": `
		POST /pools poolid=lab/inner => parent 'lab' of pool 'lab/inner' does not exist
		POST /pools poolid=1st => pool name must start with a letter
		POST /pools poolid=lab => 200 OK
		POST /pools poolid=lab => 500 create pool failed: pool 'lab' already exists
		POST /pools poolid=lab/inner => 200 OK
		PUT /pools poolid=lab/inner vms=101 => 200 OK
		PUT /pools poolid=lab vms=100,101 comment=x => belongs already to pool 'lab/inner'
		GET /pools/lab => {"data":{"members":[],"poolid":"lab"}}
		PUT /pools poolid=lab vms=100,101 allow-move=1 storage=nfs => 200 OK
		PUT /pools poolid=lab vms=100 => VM 100 is already a pool member
		GET /pools poolid=lab type=storage => "members":[{"id":"storage/pve1/nfs"
		DELETE /pools poolid=lab => contains pool 'lab/inner'`,
	"a new rule comes first, and is off": `
		POST VM/firewall/rules type=in action=ACCEPT macro=ssh pos=5 => 200 OK
		POST VM/firewall/rules type=out action=DROP enable=1 dest=2001:db8::/32 => 200 OK
		POST VM/firewall/rules type=group action=absent proto=tcp => 200 OK
		GET VM/firewall/rules/0 => !tcp
		GET VM/firewall/rules/1 => "enable":1,"ipversion":6,"pos":"1"
		GET VM/firewall/rules/2 => "enable":0,"macro":"SSH"
		PUT VM/firewall/rules/0 moveto=2 comment=ignored => 200 OK
		GET VM/firewall/rules/1 => "action":"absent","digest"
		PUT VM/firewall/rules/0 moveto=9 => 200 OK
		GET VM/firewall/rules/2 => "action":"DROP"
		DELETE VM/firewall/rules/0 digest=0123 => detected modified configuration
		PUT VM/firewall/rules/0 delete=type => unable to delete required property 'type'
		PUT VM/firewall/options policy_forward=DROP => property is not defined in schema
		GET /nodes/pve1/firewall/rules => {"data":[]}`,
	"a rule's values must fit each other": `
		POST VM/firewall/rules type=forward action=DROP => invalid rule type 'forward' for rule_env 'vm'
		POST VM/firewall/rules type=in action=accept => unknown action 'accept'
		POST VM/firewall/rules type=in action=DROP iface=eth0 => regex pattern 'net
		POST VM/firewall/rules type=in action=DROP macro=SHH => unknown macro 'SHH'
		POST VM/firewall/rules type=in action=DROP macro=SSH proto=tcp dport=2222 => already define in macro (value = '22')
		POST VM/firewall/rules type=in action=DROP dport=22 => 'dport' requires this property
		POST VM/firewall/rules type=in action=DROP proto=gre dport=22 => protocol 'gre' does not support ports
		POST VM/firewall/rules type=in action=DROP proto=tcp dport=80-90 => invalid port '80-90'
		POST VM/firewall/rules type=in action=DROP proto=tcp dport=90:80 => backwards range
		POST VM/firewall/rules type=in action=DROP proto=TCP => unknown protocol 'TCP'
		POST VM/firewall/rules type=in action=DROP proto=icmp icmp-type=no-route => for proto 'icmp'
		POST VM/firewall/rules type=in action=DROP proto=icmp source=::1 => mixed ipv4/ipv6 addresses in rule
		POST VM/firewall/rules type=in action=DROP source=192.0.2.5/24 => invalid IP address
		POST VM/firewall/rules type=in action=DROP source=192.0.2.1,192.0.2.4-192.0.2.9 => can't use a range in a list
		POST VM/firewall/rules type=in action=DROP source=office => no such alias 'office'
		POST VM/firewall/rules type=in action=DROP source=+dc/admins => no such ipset 'admins'
		GET VM/firewall/rules => {"data":[]}`,
	"names and addresses are read back as Proxmox spells them": `
		POST /cluster/firewall/aliases name=Office cidr=192.0.2.1/32 => 200 OK
		POST /cluster/firewall/aliases name=office cidr=192.0.2.2 => alias 'office' already exists
		GET /cluster/firewall/aliases/OFFICE => {"cidr":"192.0.2.1","ipversion":4,"name":"Office"}
		POST /cluster/firewall/ipset name=Admins => 200 OK
		POST /cluster/firewall/ipset/Admins cidr=192.0.2.0/24 => 500 no such IPSet 'Admins'
		POST /cluster/firewall/ipset/admins cidr=192.0.2.7/24 => 200 OK
		POST /cluster/firewall/ipset/admins cidr=0.0.0.0/0 => a zero prefix is not allowed
		POST /cluster/firewall/ipset/admins cidr=guest/office => 500 no such alias 'office'
		PUT /cluster/firewall/ipset/admins/192.0.2.0/24 nomatch=1 => 200 OK
		GET /cluster/firewall/ipset/admins/192.0.2.0/24 => "nomatch":1
		DELETE /cluster/firewall/ipset/admins => IPSet 'admins' is not empty`,
	"a rule follows a renamed group, but not a renamed alias": `
		POST /cluster/firewall/groups group=web => 200 OK
		POST /cluster/firewall/aliases name=office cidr=192.0.2.1 => 200 OK
		POST /cluster/firewall/groups/web type=in action=DROP source=office => 200 OK
		POST /cluster/firewall/groups/web type=group action=web => invalid rule type 'group' for rule_env 'group'
		POST VM/firewall/rules type=group action=web => 200 OK
		POST /cluster/firewall/groups group=www rename=web => 200 OK
		GET VM/firewall/rules => "action":"www"
		PUT /cluster/firewall/aliases/office rename=home cidr=192.0.2.1 => 200 OK
		GET /cluster/firewall/groups/www => "errors":{"source":"no such alias 'office'"}
		DELETE /cluster/firewall/groups/www => Security group 'www' is not empty`,
	"only a converted container has linked clones": `
		PUT /nodes/pve1/lxc/200/config template=1 => 200 OK
		POST /nodes/pve1/lxc/200/clone newid=201 => Linked clone feature for 'local-zfs:subvol-200-disk-0' is not available
		PUT /nodes/pve1/lxc/200/config template=0 => 200 OK
		POST /nodes/pve1/lxc/200/template => {"data":null}
		POST /nodes/pve1/lxc/200/clone newid=201 storage=ceph => not allowed for linked clones
		POST /nodes/pve1/lxc/200/clone newid=201 target=pve2 => (CT uses local storage)
		POST /nodes/pve1/lxc/200/clone newid=100 => VM 100 already exists on node 'pve1'
		POST /nodes/pve1/lxc/200/clone newid=201 => task: OK
		GET /nodes/pve1/lxc/201/config => "hostname":"small"
		GET /nodes/pve1/lxc/201/config => !02:00:00:00:00:01
		DELETE /nodes/pve1/lxc/200 => is still in use by linked cloned`,
	"a container's failed clone leaves nothing": `
		POST /nodes/pve1/lxc/200/clone newid=201 storage=nfs => task: clone failed: content type 'rootdir' is not available
		GET /nodes/pve1/lxc => !201
		POST /nodes/pve1/lxc/200/status/start => task: OK
		POST /nodes/pve1/lxc/200/clone newid=201 => Full clone of a running container is only possible from a snapshot
		POST /nodes/pve1/lxc/200/snapshot snapname=s1 => task: OK
		POST /nodes/pve1/lxc/200/clone newid=201 snapname=s1 storage=local-lvm => task: OK
		GET /nodes/pve1/lxc/201/config => "rootfs":"local-lvm:vm-201-disk-0,size=4G"`,
	"a mapping's entries are checked": `
		POST /cluster/mapping/pci id=gpu map=node=pve1,id=8086:5916 => map[0].path: property is missing
		POST /cluster/mapping/usb id=key map=node=pve1,id=10c4:ea60 => 200 OK
		POST /cluster/mapping/usb id=key map=node=pve2,id=10c4:ea60 => usb ID 'key' already defined
		GET /cluster/mapping/usb => "id":"key","map":["node=pve1,id=10c4:ea60"]
		GET /cluster/mapping/pci/key => 500 mapping 'key' not found`,
	"an ACL entry needs all that it names, and goes with any of it": `
		POST /access/roles roleid=pveOwn => 'PVE' namespace
		POST /access/roles roleid=Old privs=VM.Monitor => invalid privilege 'VM.Monitor'
		DELETE /access/roles/PVEAuditor => auto-generated role 'PVEAuditor' cannot be deleted
		POST /access/users userid=ada@pve password=short => at least 8 characters
		POST /access/users userid=ada@pve groups=ops => 500 create user failed: no such group 'ops'
		PUT /access/acl path=/vms/200 roles=PVEVMUser users=ada@pve => user 'ada@pve' does not exist
		POST /access/users userid=ada@pve => 200 OK
		PUT /access/acl path=/vm/200 roles=PVEVMUser users=ada@pve => invalid ACL path '/vm/200'
		PUT /access/acl path=/vms/200 roles=PVEVMUser users=ada@pve,root@pam => 200 OK
		DELETE /access/users/ada@pve => 200 OK
		GET /access/acl => [{"path":"/vms/200","propagate":1,"roleid":"PVEVMUser","type":"user","ugid":"root@pam"}]
		DELETE /nodes/pve1/lxc/200 => task: OK
		GET /access/acl => {"data":[]}`,
	"a download keeps a file that has its checksum, and no other": `
		POST /nodes/pve1/storage/local/download-url url=https://a.invalid/a content=import filename=a.raw checksum-algorithm=md5 checksum=0A => task: OK
		POST /nodes/pve1/storage/local/download-url url=https://a.invalid/a content=import filename=a.raw checksum-algorithm=md5 checksum=0a => task: OK
		POST /nodes/pve1/storage/local/download-url url=https://a.invalid/b content=import filename=a.raw checksum-algorithm=md5 checksum=0b => got '0a' != expect '0b'
		POST /nodes/pve1/storage/local/download-url url=https://a.invalid/b content=import filename=b.raw compression=gz => decompression not supported for import
		GET /nodes/pve1/query-url-metadata url=https://a.invalid/images/ => !filename`,
}

func withCompanions(t *testing.T) *client {
	c := connect(t, pvesim.Options{})
	c.sim.AddVM(100, "web")
	c.sim.AddVM(101, "db")
	c.sim.AddGuest(pvesim.Guest{VMID: 200, Type: pvesim.Container, Config: map[string]string{
		"hostname": "small", "rootfs": "local-zfs:4", "net0": "name=eth0,bridge=vmbr0,hwaddr=02:00:00:00:00:01",
	}})
	return c
}

func TestCompanionStories(t *testing.T) {
	t.Parallel()
	playEach(t, companionStories, withCompanions)
}

func TestHAFollowsItsEntries(t *testing.T) {
	t.Parallel()
	c := withCompanions(t)
	c.play(`POST /cluster/ha/resources sid=ct:200 => 200 OK
		POST /cluster/ha/resources sid=vm:100 state=disabled => 200 OK
		POST /cluster/ha/resources sid=vm:101 state=ignored => 200 OK`)
	c.sim.WaitIdle()
	restarted(t, c.sim, pvesim.Options{}).play(`GET /nodes/pve1/lxc/200/status/current => "status":"running"
		GET /cluster/ha/resources/ct:200 => !state
		GET VM/status/current => "status":"stopped"
		GET /nodes/pve1/qemu/101/status/current => "status":"running"`)
}

func TestABridgeCarriesGuestsOnceItIsApplied(t *testing.T) {
	t.Parallel()
	c := withCompanions(t)
	c.sim.SetNode("pve1", pvesim.NodeLayout{Bridges: []pvesim.Bridge{{Name: "vmbr0"}}})
	c.play(`POST /nodes/pve1/network iface=vmbr0 type=bridge => interface already exists
		DELETE /nodes/pve1/network/vmbr0 => 501 the simulator cannot change vmbr0
		POST /nodes/pve1/network iface=bond0 type=bond slaves=eno1 => 501 the simulator makes no interface of type bond
		POST /nodes/pve1/network iface=vmbr1 type=bridge autostart=1 bridge_ports=eno2 => 200 OK
		POST /nodes/pve1/network iface=vmbr2 type=bridge bridge_ports=eno2 => eno2 is already used on interface 'vmbr1'.
		GET /nodes/pve1/network/vmbr1 => !"active"
		PUT VM/config net1=virtio,bridge=vmbr1 => hotplug problem
		PUT /nodes/pve1/network => task: OK
		DELETE /nodes/pve1/network/vmbr1 => 200 OK
		DELETE /nodes/pve1/network => 200 OK`)
	restarted(t, c.sim, pvesim.Options{}).play(`GET /nodes/pve1/network/vmbr1 => "active":1`)
	c.play(`PUT /nodes/pve1/qemu/101/config net1=virtio,bridge=vmbr1 => 200 OK
		DELETE /nodes/pve1/network/vmbr1 => 200 OK
		PUT /nodes/pve1/network => task: OK`)
	if g, _ := c.sim.Guest(101); !g.CardFaults["net1"].NoBridge {
		t.Errorf("the card is still on a bridge: %+v", g.CardFaults)
	}
}

func TestCompanionsNeedTheirPrivileges(t *testing.T) {
	t.Parallel()
	c := withCompanions(t)
	c.play(`POST /pools poolid=lab => 200 OK
		PUT /pools poolid=lab storage=nfs vms=101 => 200 OK`)
	c.sim.SetToken(c.token, pvesim.ACL{"/pool/lab": {"Pool.Allocate", "Datastore.Audit", "VM.Config.Network", "VM.Clone"}})
	c.play(`POST VM/firewall/rules type=in action=DROP => (/vms/100, VM.Config.Network)
		POST /nodes/pve1/qemu/101/firewall/rules type=in action=DROP => 200 OK
		GET /nodes/pve1/qemu/101/firewall/rules => (/vms/101, VM.Audit)
		PUT /nodes/pve1/firewall/options enable=1 => (/nodes/pve1, Sys.Modify)
		GET /cluster/firewall/aliases => (/, Sys.Audit)
		GET /cluster/firewall/groups => 200 OK
		PUT /cluster/ha/resources/vm:100 state=stopped => (/, Sys.Console)
		POST /pools poolid=other => (/pool/other, Pool.Allocate)
		PUT /pools poolid=lab vms=100 => (/vms/100, Permissions.Modify|VM.Allocate)
		GET /nodes/pve1/storage/nfs/status => 200 OK
		POST /nodes/pve1/lxc/200/clone newid=201 => (/vms/200, VM.Clone)`)
}

func TestASnapshotIsNotChangedByItsCluster(t *testing.T) {
	t.Parallel()
	c := withCompanions(t)
	c.play(`POST VM/firewall/rules type=in action=DROP => 200 OK`)
	saved := c.sim.Snapshot()
	second := connect(t, pvesim.Options{})
	second.sim.Restore(saved)
	for _, each := range []*client{c, second} {
		each.play(`PUT VM/firewall/rules/0 action=ACCEPT => 200 OK`)
	}
	if was, now := saved.Firewalls["guests/100"].Rules[0], second.sim.Firewall(100).Rules[0]; was["action"] != "DROP" || now["action"] != "ACCEPT" {
		t.Errorf("the snapshot has %v, and its cluster %v", was, now)
	}
}
