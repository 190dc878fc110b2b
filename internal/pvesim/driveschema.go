package pvesim

import (
	"slices"
	"strconv"
	"strings"
)

var (
	volumeRules = rules{
		"file": volumeOr("none", "cdrom"), "import-from": volumeOr(), "size": diskSize,
		"format": oneOf("raw qcow qed qcow2 vmdk cloop"),
	}
	busRules = merge(volumeRules,
		each("bps bps_rd bps_wr iops iops_rd iops_wr iops_max iops_rd_max iops_wr_max", integer(-unbounded, unbounded)),
		each("mbps mbps_rd mbps_wr mbps_max mbps_rd_max mbps_wr_max", decimal(-unbounded, unbounded)),
		each("bps_max_length bps_rd_max_length bps_wr_max_length iops_max_length iops_rd_max_length iops_wr_max_length",
			integer(1, unbounded)),
		rules{
			"media": oneOf("cdrom disk"), "cache": oneOf("none writethrough writeback unsafe directsync"),
			"rerror": oneOf("ignore report stop"), "werror": oneOf("enospc ignore report stop"),
			"aio": oneOf("native threads io_uring"), "discard": oneOf("ignore on"), "serial": urlEncoded.and(atMost(60)),
		})
	worldWideName = matching(`0x[0-9a-fA-F]{16}`)
	driveAliases  = map[string]string{
		"volume": "file", "bps_rd_length": "bps_rd_max_length", "bps_wr_length": "bps_wr_max_length",
		"iops_rd_length": "iops_rd_max_length", "iops_wr_length": "iops_wr_max_length",
	}
)

func driveSchema(flags string, sets ...rules) schema {
	return schema{
		main: "file", required: []string{"file"}, aliases: driveAliases,
		flags: strings.Fields(flags), fields: merge(sets...),
	}
}

const busFlags = "snapshot backup replicate detect_zeroes shared "

// driveSchemas holds what a drive can be given, by its bus.
var driveSchemas = map[string]schema{
	"ide":    driveSchema(busFlags+"ssd", busRules, rules{"wwn": worldWideName, "model": urlEncoded.and(atMost(120))}),
	"sata":   driveSchema(busFlags+"ssd", busRules, rules{"wwn": worldWideName}),
	"virtio": driveSchema(busFlags+"iothread ro", busRules),
	"scsi": driveSchema(busFlags+"iothread ro scsiblock ssd", busRules, rules{
		"wwn": worldWideName, "queues": integer(2, unbounded),
		"product": matching(`[\w\s-]{0,16}`), "vendor": matching(`[\w\s-]{0,8}`),
	}),
	"efidisk": driveSchema("pre-enrolled-keys", volumeRules,
		rules{"efitype": oneOf("2m 4m"), "ms-cert": oneOf("2011 2023 2023w 2023k")}),
	"tpmstate": driveSchema("", volumeRules, rules{"version": oneOf("v1.2 v2.0"), "format": oneOf("raw qcow2 vmdk")}),
	"unused":   driveSchema("", rules{"file": volumeID}),
}

// burstNeeds names the limit that each burst setting builds on.
var burstNeeds = map[string]string{
	"mbps_max": "mbps", "mbps_rd_max": "mbps_rd", "mbps_wr_max": "mbps_wr",
	"bps_max_length": "mbps_max", "bps_rd_max_length": "mbps_rd_max", "bps_wr_max_length": "mbps_wr_max",
	"iops_max_length": "iops_max", "iops_rd_max_length": "iops_rd_max", "iops_wr_max_length": "iops_wr_max",
}

// fitTogether reports whether a drive's properties, each of them valid, can go together.
func fitTogether(key string, p properties) bool {
	set := func(name string) bool {
		n, _ := strconv.ParseFloat(p[name], 64)
		return n != 0
	}
	for burst, limit := range burstNeeds {
		if set(burst) && !set(limit) {
			return false
		}
	}
	overlaps := func(total string) bool { return set(total) && (set(total+"_rd") || set(total+"_wr")) }
	badCD := p["media"] == "cdrom" && (set("snapshot") || p["format"] != "" || family(key) == "virtio")
	return !badCD && !slices.ContainsFunc([]string{"mbps", "iops"}, overlaps)
}
