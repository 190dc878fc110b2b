package api

import "strings"

const root = "root@pam"

// IsRoot reports whether Proxmox takes the client for root. It never does so for a token, not even for one of root's.
func (c *Client) IsRoot() bool {
	switch s := c.settings; {
	case s.token != "":
		return false
	case s.ticket != "" && s.csrf != "":
		return strings.Contains(s.ticket, ":"+root+":")
	default:
		return s.username == root
	}
}
