package pvesim

import (
	"fmt"
	"slices"
	"strings"
)

var snapshotRoutes = []guestRoute{
	{"GET", "/snapshot", "VM.Audit", takes(), false, (*Server).listSnapshots},
	{"POST", "/snapshot", "VM.Snapshot",
		takes(rules{"snapname!": shortName, "vmstate": boolean, "description": nil}),
		true, (*Server).createSnapshot},
	{"GET", "/snapshot/{snapname}/config", "VM.Snapshot VM.Snapshot.Rollback VM.Audit",
		takes(rules{"snapname": shortName}), false, (*Server).readSnapshot},
	{"PUT", "/snapshot/{snapname}/config", "VM.Snapshot",
		takes(rules{"snapname": shortName, "description": nil}), false, (*Server).describeSnapshot},
	{"POST", "/snapshot/{snapname}/rollback", "VM.Snapshot VM.Snapshot.Rollback",
		takes(rules{"snapname": shortName, "start": boolean}), true, (*Server).rollback},
	{"DELETE", "/snapshot/{snapname}", "VM.Snapshot",
		takes(rules{"snapname": shortName, "force": boolean}), true, (*Server).deleteSnapshot},
	{"GET", "/feature", "VM.Audit",
		takes(rules{"feature!": oneOf("snapshot clone copy"), "snapname": shortName}),
		true, (*Server).readFeature},
}

var vmDiskRoutes = []guestRoute{
	{"PUT", "/resize", "VM.Config.Disk", takes(rules{
		"disk!": oneOf(driveNames(false)), "size!": newSize, "digest": digestRule, "skiplock": boolean,
	}), true, (*Server).resize},
	{"POST", "/move_disk", "VM.Config.Disk", takes(rules{
		"disk!": oneOf(driveNames(true)), "storage": storeID, "format": oneOf("raw qcow2 vmdk"),
		"delete": boolean, "digest": digestRule, "bwlimit": wholeNumber,
		"target-vmid": vmID, "target-disk": oneOf(driveNames(true)), "target-digest": digestRule,
	}), true, (*Server).moveDisk},
	{"POST", "/template", "VM.Allocate",
		takes(rules{"disk": oneOf(driveNames(false))}), false, (*Server).makeTemplate},
	{"POST", "/clone", "VM.Clone", takes(rules{
		"newid!": vmID, "name": dnsName, "description": nil, "pool": poolID,
		"snapname": shortName, "storage": storeID, "format": oneOf("raw qcow2 vmdk"),
		"full": boolean, "target": nodeName, "bwlimit": wholeNumber,
	}), true, (*Server).clone},
	{"POST", "/migrate", "VM.Migrate", takes(rules{
		"target!": nodeName, "online": boolean, "force": boolean, "with-local-disks": boolean,
		"targetstorage": nil, "bwlimit": wholeNumber, "with-conntrack-state": boolean,
		"migration_type": oneOf("secure insecure"), "migration_network": nil,
	}), true, (*Server).migrate},
	{"DELETE", "", "VM.Allocate", takes(rules{
		"purge": boolean, "destroy-unreferenced-disks": boolean, "skiplock": boolean,
	}), false, (*Server).destroy},
}

var containerDiskRoutes = []guestRoute{
	{"PUT", "/resize", "VM.Config.Disk", takes(rules{"disk!": nil, "size!": newSize, "digest": digestRule}),
		false, (*Server).resize},
	{"DELETE", "", "VM.Allocate", takes(each("force purge destroy-unreferenced-disks", boolean)),
		false, (*Server).destroy},
}

var newSize = matching(`\+?\d+(\.\d+)?[KMGT]?`)

func diskRoutes() []route {
	return slices.Concat(
		served(VM, vmDiskRoutes, snapshotRoutes), served(Container, containerDiskRoutes, snapshotRoutes),
		[]route{
			on("POST", storePath+"/content", (*Server).createVolume).taking(takes(rules{
				"filename!": nil, "vmid!": vmID, "size!": matching(`\d+[MG]?`), "format": oneOf("raw qcow2 subvol vmdk"),
			})),
			on("DELETE", storePath+"/content/{volume}", (*Server).deleteVolume).taking(takes(rules{"delay": integer(1, 30)})),
		})
}

// driveNames lists a VM's drives in the order in which a refusal does.
func driveNames(withUnused bool) string {
	counts := map[string]int{"ide": 4, "scsi": 31, "virtio": 16, "sata": 6, "efidisk": 1, "tpmstate": 1}
	if withUnused {
		counts["unused"] = 256
	}
	var names []string
	for _, bus := range append(slices.Clone(driveFamilies), "unused") {
		for i := range counts[bus] {
			names = append(names, fmt.Sprint(bus, i))
		}
	}
	return strings.Join(names, " ")
}
