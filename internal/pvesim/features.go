package pvesim

import (
	"net/http"
	"strings"
)

// authorizeContainer makes the checks of a container's options that are for root alone, and depend on a value.
func (s *Server) authorizeContainer(c *call, g *Guest, values map[string]string, deletes []string) error {
	if g.Type != Container || c.account.isRoot() {
		return nil
	}
	for _, key := range sortedKeys(values) {
		if path := parseDrive(values[key]).file; isDrive(key) && strings.HasPrefix(path, "/") {
			return forRootAlone("mount point type " + hostMountKind(path))
		}
	}
	features, sent := values["features"]
	for _, key := range deletes {
		sent = sent || key == "features"
	}
	if !sent {
		return nil
	}
	if !isTrue(g.Config["unprivileged"]) && !isTrue(values["unprivileged"]) {
		return forRootAlone("changing feature flags for privileged container")
	}
	// Proxmox compares text, so a flag that goes from unsaid to 0 has changed.
	was, now := parseProperties(g.Config["features"], ""), parseProperties(features, "")
	for _, name := range append(sortedKeys(was), sortedKeys(now)...) {
		if name != "nesting" && was[name] != now[name] {
			return forRootAlone("changing feature flags (except nesting)")
		}
	}
	return nil
}

func forRootAlone(what string) error {
	return &refusal{
		status: http.StatusForbidden, reason: "Permission check failed (" + what + " is only allowed for root@pam)",
	}
}
