package pvesim

import (
	"errors"
	"fmt"
	"strings"
)

// resize accepts nearly any request: its faults come in the task.
func (s *Server) resize(c *call, g *Guest) (any, error) {
	text, relative := strings.CutPrefix(c.Params["size"], "+")
	size, ok := parseSize(text)
	if !ok {
		return nil, badParam("size", "value does not match the regex pattern")
	}
	if err := c.checkRootParams("skiplock"); err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: "resize", guest: g, do: func() error {
		key := c.Params["disk"]
		v, err := s.resizable(c, g, key)
		if err != nil {
			return err
		}
		if relative {
			size += v.Size
		}
		return s.grow(g, key, v, size)
	}})
}

func (s *Server) resizable(c *call, g *Guest, key string) (*Volume, error) {
	if g.isStale(c.Params["digest"]) {
		return nil, errors.New("checksum mismatch (file change by other user?)")
	}
	if err := g.checkLock(); err != nil && !isTrue(c.Params["skiplock"]) {
		return nil, err
	}
	if !isDrive(key) || g.Config[key] == "" {
		return nil, fmt.Errorf("disk '%s' does not exist", key)
	}
	d := parseDrive(g.Config[key])
	if _, err := s.parseVolume(d.file); err != nil {
		return nil, err
	}
	if d.isCD() {
		return nil, errors.New("you can't resize a cdrom")
	}
	if err := s.needSpace(c, d.store()); err != nil {
		return nil, err
	}
	return s.activate(g.Node, d.file)
}

func (s *Server) grow(g *Guest, key string, v *Volume, size int64) error {
	switch {
	case size < v.Size:
		return errors.New("shrinking disks is not supported")
	case size == v.Size:
		return nil
	case v.Format == "vmdk":
		return errors.New("can't resize this image format")
	}
	store := s.stores[v.Store]
	if err := s.checkSpace(store, g.Node, size-v.Size); err != nil {
		return err
	}
	v.Size = store.roundUp(size)
	d := parseDrive(g.Config[key])
	d.properties["size"] = formatSize(size)
	g.Config[key] = d.String()
	s.effect(g, "resize", key)
	return nil
}
