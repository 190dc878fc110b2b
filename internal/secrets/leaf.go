package secrets

import (
	"encoding/json"
	"fmt"
	"iter"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/plain"
)

// leaf is a string or a number within a value.
type leaf struct {
	text             string
	isNumber         bool
	name             string // of the nearest attribute or key above it
	underCredentials bool   // that name, or one further up, has one of the credentialWords
}

var (
	credentialWords = []string{
		"password", "passwd", "passphrase", "secret", "token", "ticket", "credential",
		"private_key", "privatekey", "api_key", "apikey", "access_key", "accesskey",
	}
	// placeNames are the attributes that say where a guest is, and what it is called.
	placeNames = []string{"server", "node_name", "vm_id", "datastore_id", "name", "hostname", "tags"}
	nameLike   = regexp.MustCompile(`^[a-z0-9._-]+$`)
	oneWord    = regexp.MustCompile(`^[a-z]+$`)
)

// namesCredential uses no regular expression, as it is asked of every field of every VM.
func namesCredential(name string) bool {
	name = strings.ToLower(name)
	last := name[strings.LastIndexByte(name, '_')+1:]
	return last == "pass" || last == "pw" ||
		slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(name, word) })
}

// below returns where the members of l's attribute or key of this name lie.
func (l leaf) below(name string) leaf {
	return leaf{name: name, underCredentials: l.underCredentials || namesCredential(name)}
}

// isCredential reports whether a sensitive leaf is a password or the like. A name further up may
// stand for a map of tokens, but also for an object that has a user's name beside the password.
func (l leaf) isCredential() bool {
	return l.underCredentials && (len(l.text) >= longCredential || namesCredential(l.name))
}

// isPlace reports whether l is an address, or a plain name under one of the placeNames.
func (l leaf) isPlace() bool {
	return isAddress(l.text) || (slices.Contains(placeNames, l.name) && nameLike.MatchString(l.text))
}

func isAddress(text string) bool {
	_, addressErr := netip.ParseAddr(text)
	_, prefixErr := netip.ParsePrefix(text)
	return addressErr == nil || prefixErr == nil
}

// leaves yields what a plain value holds, if it lies at the given place. It leaves out
// what stands in for a hidden value, and the empty string.
func leaves(at leaf, value any) iter.Seq[leaf] {
	return func(yield func(leaf) bool) { walk(at, value, yield) }
}

func walk(at leaf, value any, yield func(leaf) bool) (more bool) {
	switch v := value.(type) {
	case map[string]any:
		for name, member := range v {
			if !walk(at.below(name), member, yield) {
				return false
			}
		}
	case []any:
		return !slices.ContainsFunc(v, func(element any) bool { return !walk(at, element, yield) })
	case string:
		at.text = v
		return v == "" || v == plain.Sensitive || v == plain.Unknown || yield(at)
	case int64, json.Number:
		at.text, at.isNumber = fmt.Sprint(v), true
		return yield(at)
	}
	return true
}

// leavesOf yields all that a named value holds, marked or not.
func leavesOf(name string, value cty.Value) iter.Seq[leaf] {
	return leaves(leaf{}.below(name), unmarked(value))
}

// leavesAt yields what lies at a path. It goes by names alone, since a stored
// value that is read without its schema has an object where the path expects a map.
func leavesAt(value cty.Value, path cty.Path) iter.Seq[leaf] {
	var at leaf
	for _, step := range path {
		name, ok := plain.StepName(step)
		// All of a set is taken, as its elements have no address.
		if !ok || !value.IsKnown() || value.IsNull() || !value.CanIterateElements() || value.Type().IsSetType() {
			break
		}
		if value.Type().IsObjectType() || value.Type().IsMapType() {
			at = at.below(name)
		}
		value = member(value, name)
	}
	return leaves(at, unmarked(value))
}

// member returns the attribute or element of this name, or null.
func member(collection cty.Value, name string) cty.Value {
	if collection.Type().IsObjectType() && collection.Type().HasAttribute(name) {
		return collection.GetAttr(name)
	}
	for key, element := range collection.Elements() {
		if own, _ := plain.StepName(cty.IndexStep{Key: key}); own == name {
			return element
		}
	}
	return cty.NullVal(cty.DynamicPseudoType)
}

func unmarked(value cty.Value) any {
	if value == cty.NilVal {
		return nil
	}
	value, _ = value.UnmarkDeep()
	return plain.Value(value)
}
