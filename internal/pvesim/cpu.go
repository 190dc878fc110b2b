package pvesim

import (
	"slices"
	"strings"
)

const customCPU = "custom-"

// cpuModels are those of releases 8.4 to 9.2 together, so that none is refused for being new.
var cpuModels = strings.Fields(`host max kvm32 kvm64 qemu32 qemu64 x86-64-v2 x86-64-v2-AES x86-64-v3 x86-64-v4
	486 pentium pentium2 pentium3 coreduo core2duo Conroe Penryn KnightsMill
	Nehalem Nehalem-IBRS Westmere Westmere-IBRS SandyBridge SandyBridge-IBRS IvyBridge IvyBridge-IBRS
	Haswell Haswell-IBRS Haswell-noTSX Haswell-noTSX-IBRS Broadwell Broadwell-IBRS Broadwell-noTSX Broadwell-noTSX-IBRS
	Skylake-Client Skylake-Client-IBRS Skylake-Client-noTSX-IBRS Skylake-Client-v4
	Skylake-Server Skylake-Server-IBRS Skylake-Server-noTSX-IBRS Skylake-Server-v4 Skylake-Server-v5
	Cascadelake-Server Cascadelake-Server-noTSX Cascadelake-Server-v2 Cascadelake-Server-v4 Cascadelake-Server-v5
	Cooperlake Cooperlake-v2 Icelake-Client Icelake-Client-noTSX Icelake-Server Icelake-Server-noTSX
	Icelake-Server-v3 Icelake-Server-v4 Icelake-Server-v5 Icelake-Server-v6 Icelake-Server-v7
	SapphireRapids SapphireRapids-v2 SapphireRapids-v3 SapphireRapids-v4 GraniteRapids GraniteRapids-v2 GraniteRapids-v3
	SierraForest SierraForest-v2 SierraForest-v3 ClearwaterForest
	athlon phenom Opteron_G1 Opteron_G2 Opteron_G3 Opteron_G4 Opteron_G5 EPYC EPYC-IBPB EPYC-v3 EPYC-v4 EPYC-v5
	EPYC-Rome EPYC-Rome-v2 EPYC-Rome-v3 EPYC-Rome-v4 EPYC-Rome-v5 EPYC-Milan EPYC-Milan-v2 EPYC-Milan-v3
	EPYC-Genoa EPYC-Genoa-v2 EPYC-Turin
	a64fx cortex-a35 cortex-a53 cortex-a55 cortex-a57 cortex-a710 cortex-a72 cortex-a76
	neoverse-n1 neoverse-n2 neoverse-v1`)

var cpuFlags = strings.Fields(
	"nested-virt md-clear pcid spec-ctrl ssbd ibpb virt-ssbd amd-ssbd amd-no-ssb pdpe1gb hv-tlbflush hv-evmcs aes")

var cpuSchema = schema{
	main: "cputype", flags: []string{"hidden"}, verify: verifyCPU,
	fields: rules{
		"cputype": nil, "reported-model": nil, "hv-vendor-id": matching(`[a-zA-Z0-9]{1,12}`),
		"flags": matching(`[+-][\w.-]+(;[+-][\w.-]+)*`), "guest-phys-bits": integer(32, 64), "level": wholeNumber,
		"phys-bits": format(like(`host|0?[89]|[1-5]\d|6[0-4]`), "value must be an integer between 8 and 64 or 'host'"),
	},
}

func verifyCPU(p properties) error {
	model := p["cputype"]
	isForeign := func(flag string) bool { return !slices.Contains(cpuFlags, flag[1:]) }
	switch {
	case model == "":
		return invalidFormat("CPU is missing cputype")
	case !strings.HasPrefix(model, customCPU) && !slices.Contains(cpuModels, model):
		return invalidFormat("Built-in cputype '" + model + "' is not defined (missing 'custom-' prefix?)")
	case slices.ContainsFunc(splitList(p["flags"]), isForeign):
		return invalidFormat("VM-specific CPU flags must be a subset of: " + strings.Join(cpuFlags, ", "))
	case p["reported-model"] != "":
		return invalidFormat("Property 'reported-model' not allowed in VM-specific CPU config.")
	}
	return nil
}

// checkCustomCPU refuses any custom model if there is a layout, which can define none.
func (s *Server) checkCustomCPU(value string) error {
	name, custom := strings.CutPrefix(parseProperties(value, "cputype")["cputype"], customCPU)
	if custom && s.options.Layout != nil {
		return badParam("cpu", "%v", invalidFormat("Custom cputype '"+name+"' not found"))
	}
	return nil
}
