package pvesim

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Settings are the values of one entry in Proxmox's configuration, by the API's names.
type Settings map[string]string

// row returns the settings as the API sends them. numbers names those that it sends as numbers.
func (set Settings) row(numbers string) object {
	row := object{}
	for name, value := range set {
		row[name] = value
		if n, err := strconv.Atoi(value); err == nil && slices.Contains(strings.Fields(numbers), name) {
			row[name] = n
		}
	}
	return row
}

// digestOf stands for the SHA-1 of a file that holds these values.
func digestOf(values ...any) string {
	sum := sha256.Sum256(encode(values))
	return fmt.Sprintf("%x", sum[:20])
}

func (c *call) checkDigest(current string) error {
	if sent := c.Params["digest"]; sent != "" && sent != current {
		//nolint:staticcheck // Proxmox's words
		return errors.New("detected modified configuration - file changed by other user? Try again.")
	}
	return nil
}

// sent returns the parameters that the given rules describe.
func (c *call) sent(fields rules) Settings {
	set := Settings{}
	for name := range takes(fields).fields {
		if value, ok := c.Params[name]; ok {
			set[name] = value
		}
	}
	return set
}

var editParams = rules{"delete": configIDs.and(atMost(4096)), "digest": digestRule}

// optional drops the marks of the required names, as an update needs none of them.
func optional(fields rules) rules { return takes(fields).fields }

// edited returns an entry of HA's configuration as a write leaves it.
func (c *call) edited(entry Settings, fields rules) (Settings, error) {
	sc := takes(fields)
	entry = merge(entry, c.sent(fields))
	for _, name := range splitList(c.Params["delete"]) {
		if _, known := sc.fields[name]; !known {
			return nil, fmt.Errorf("no such option '%s'", name)
		}
		if slices.Contains(sc.required, name) {
			return nil, fmt.Errorf("unable to delete required option '%s'", name)
		}
		delete(entry, name)
	}
	for _, name := range slices.Sorted(slices.Values(sc.required)) {
		if _, set := entry[name]; !set {
			return nil, fmt.Errorf("missing value for required option '%s'", name)
		}
	}
	return withoutBlanks(entry), nil
}

// withoutBlanks returns an entry as it is read back from its file: trimmed, and with no empty value.
func withoutBlanks(entry Settings) Settings {
	for name, value := range entry {
		entry[name] = strings.TrimSpace(value)
	}
	maps.DeleteFunc(entry, func(_, value string) bool { return value == "" })
	return entry
}

// failedTo puts before an error what was being done, as Proxmox does for all that fails under a cluster's lock.
func failedTo(what string, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(what + " failed: " + messageOf(err))
}

// needing checks a privilege before the parameters.
func (r route) needing(path string, anyOf ...string) route {
	handle := r.handle
	r.handle = func(s *Server, c *call) (any, error) {
		if err := s.need(c, path, anyOf...); err != nil {
			return nil, err
		}
		return handle(s, c)
	}
	return r
}
