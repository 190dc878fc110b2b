package install

import (
	"fmt"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	"github.com/apparentlymart/go-versions/versions/constraints"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// constraint is what all the modules together ask of a provider's version. The
// library is the one that OpenTofu uses: a pre-release must be named exactly.
type constraint struct {
	text    string
	allowed versions.Set
}

func parseConstraints(p addr.Provider, texts []string) (constraint, error) {
	var all constraints.IntersectionSpec
	var given []string
	for _, text := range texts {
		if strings.TrimSpace(text) == "" {
			continue
		}
		spec, err := parseOrRecover(constraints.ParseRubyStyleMulti, text)
		if err != nil {
			return constraint{}, fault.New(fault.Configuration, "Invalid version constraint",
				"%.200q for %s: %w.", text, p.Short(), err).
				Then(`Write it like "1.2.3", "~> 1.2" or ">= 1.2, < 2.0".`)
		}
		all, given = append(all, spec...), append(given, text)
	}
	return constraint{text: strings.Join(given, ", "), allowed: versions.MeetingConstraints(all)}, nil
}

// only returns the version that c names exactly, which spares asking anyone what there is.
func (c constraint) only() (versions.Version, bool) {
	if named := c.allowed.AllRequested().List().Filter(c.allowed); len(named) > 0 {
		return named[0], true
	}
	return versions.Unspecified, false
}

func parseVersion(text string) (versions.Version, error) {
	return parseOrRecover(versions.ParseVersion, text)
}

// parseVersions drops what is not a version, as a mirror's folder may hold anything.
func parseVersions(texts []string) versions.List {
	var list versions.List
	for _, text := range texts {
		if v, err := parseVersion(text); err == nil {
			list = append(list, v)
		}
	}
	return list
}

// parseOrRecover calls a parser that panics at some inputs, such as a number too large to hold.
func parseOrRecover[T any](parse func(string) (T, error), text string) (result T, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%v", r)
		}
	}()
	return parse(text)
}
