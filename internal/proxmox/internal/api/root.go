package api

import "strings"

const root = "root@pam"

// IsRoot reports whether Proxmox takes the client for root. It never does so for a token, not even for one of root's.
func (c *Client) IsRoot() bool {
	switch login := c.Login(); {
	case login.Token != "":
		return false
	case login.Ticket != "":
		return strings.Contains(login.Ticket, ":"+root+":")
	default:
		return login.Username == root
	}
}
