package review

import "slices"

// Impact is what a change does to a running guest.
type Impact string

// The impacts. Their names are part of the result.
const (
	ImpactNone    Impact = "none"
	ImpactLive    Impact = "live"
	ImpactStart   Impact = "start"
	ImpactMigrate Impact = "migrate"
	ImpactRestart Impact = "restart"
	ImpactUnknown Impact = "unknown"
	ImpactStop    Impact = "stop"
	ImpactDetach  Impact = "detach"
	ImpactCreate  Impact = "create"
	ImpactRebuild Impact = "rebuild"
	ImpactReplace Impact = "replace"
	ImpactDestroy Impact = "destroy"
)

var mildestFirst = []Impact{
	ImpactNone, ImpactLive, ImpactStart, ImpactMigrate, ImpactRestart, ImpactUnknown,
	ImpactStop, ImpactDetach, ImpactCreate, ImpactRebuild, ImpactReplace, ImpactDestroy,
}

// ImpactNames returns the name of every impact, the mildest first.
func ImpactNames() []string {
	names := make([]string, len(mildestFirst))
	for i, impact := range mildestFirst {
		names[i] = string(impact)
	}
	return names
}

// Worse returns the worse of two impacts.
func (i Impact) Worse(o Impact) Impact {
	if slices.Index(mildestFirst, o) > slices.Index(mildestFirst, i) {
		return o
	}
	return i
}
