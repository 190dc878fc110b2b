package install

import (
	"regexp"
	"slices"

	"github.com/apparentlymart/go-versions/versions"
	"github.com/hashicorp/go-version"

	"fleet.vms/internal/fault"
)

// moduleConstraint is a module block's version. OpenTofu reads it with another library than a provider's.
type moduleConstraint version.Constraints

func parseModuleConstraint(text string) (moduleConstraint, error) {
	if text == "" {
		return nil, nil
	}
	c, err := version.NewConstraint(text)
	if err != nil {
		return nil, fault.New(fault.Configuration, "Invalid version constraint", "%.200q is not one.", text).
			Then(`Write it like "1.2.3", "~> 1.2" or ">= 1.2, < 2.0".`)
	}
	return moduleConstraint(c), nil
}

var (
	exactTerm = regexp.MustCompile(`^[\s=]*v?\d`)
	leadingV  = regexp.MustCompile(`(^|[\s,=<>~!])v`)
)

// exact reports whether no later release can fit.
func (c moduleConstraint) exact() bool {
	return slices.ContainsFunc(c, func(term *version.Constraint) bool { return exactTerm.MatchString(term.String()) })
}

// newest returns the newest of the versions that fit, or "".
func (c moduleConstraint) newest(offered []string) string {
	var best *version.Version
	for _, text := range offered {
		if v, err := version.NewVersion(text); err == nil && c.allows(v) && (best == nil || v.GreaterThan(best)) {
			best = v
		}
	}
	if best == nil {
		return ""
	}
	return best.String()
}

func (c moduleConstraint) allows(v *version.Version) bool {
	terms := version.Constraints(c)
	if v.Prerelease() == "" || !terms.Check(v) {
		return terms.Check(v)
	}
	// OpenTofu has a pre-release pass a second library too, in npm's syntax, which takes it only if it is named.
	named, err := parseOrRecover(versions.MeetingConstraintsString, leadingV.ReplaceAllString(terms.String(), "$1"))
	parsed, versionErr := parseVersion(v.String())
	return err == nil && versionErr == nil && named.Has(parsed)
}
