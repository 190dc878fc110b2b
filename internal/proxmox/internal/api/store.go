package api

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Store is a storage as one node sees it.
type Store struct {
	Name    string `json:"storage"`
	Type    string `json:"type"`    // as in dir or zfspool
	Content string `json:"content"` // what it may hold, as in iso,images
	Enabled *Int   `json:"enabled"` // 0 if it is switched off, or is not for this node
	Active  Int    `json:"active"`
	Shared  Int    `json:"shared"`
	Total   Int    `json:"total"` // in bytes
	Free    Int    `json:"avail"`
}

// rawOnly are the types of store that keep a VM's disk in no other format. Thick LVM is not among them,
// since from Proxmox VE 9 on it may be set up for qcow2.
var rawOnly = []string{"zfspool", "zfs", "lvmthin", "rbd", "iscsi", "iscsidirect", "btrfs"}

// Holds reports whether the store may take a disk in a format, such as qcow2. An unknown type of store may.
func (s Store) Holds(format string) bool { return format == "raw" || !slices.Contains(rawOnly, s.Type) }

// HasFiles reports whether the store is known to keep disks as files, which can have any format.
func (s Store) HasFiles() bool {
	return slices.Contains([]string{"dir", "nfs", "cifs", "glusterfs"}, s.Type)
}

// Takes reports whether the store is set up for a kind of content, such as images.
func (s Store) Takes(content string) bool {
	return slices.Contains(strings.Split(s.Content, ","), content)
}

// Volume is a disk or an image in a store.
type Volume struct {
	ID     string `json:"volid"`
	Size   Int    `json:"size"` // in bytes
	Format string `json:"format"`
}

// Stores lists the stores of a node that the caller may see.
func (c *Client) Stores(ctx context.Context, node string) ([]Store, error) {
	return get[[]Store](ctx, c, nodePath(node)+"/storage", nil)
}

// Content lists a store's volumes of one kind, such as iso, as a node sees them.
func (c *Client) Content(ctx context.Context, node, store, kind string) ([]Volume, error) {
	return get[[]Volume](ctx, c, contentPath(node, store), url.Values{"content": {kind}})
}

// Volumes lists the volumes in a store that belong to a VMID, attached or not.
func (c *Client) Volumes(ctx context.Context, node, store string, vmid int) ([]Volume, error) {
	return get[[]Volume](ctx, c, contentPath(node, store), url.Values{"vmid": {strconv.Itoa(vmid)}})
}

// DiskSize returns the size in bytes of the disk that a volume holds.
func (c *Client) DiskSize(ctx context.Context, node, store, id string) (int64, error) {
	v, err := get[Volume](ctx, c, contentPath(node, store)+"/"+url.PathEscape(id), nil)
	return int64(v.Size), err
}

func contentPath(node, store string) string {
	return nodePath(node) + "/storage/" + url.PathEscape(store) + "/content"
}
