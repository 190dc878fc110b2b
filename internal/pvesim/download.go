package pvesim

import (
	"fmt"
	"net/http"
	"path"
	"strings"
)

// Nothing is ever fetched: every URL stands for a file of usualFileSize, with whatever checksum is expected of it.

var (
	urlRules       = rules{"url!": matching(`https?://.*`), "verify-certificates": boolean}
	urlParams      = takes(urlRules)
	downloadParams = takesFile(merge(urlRules, rules{"compression": oneOf("gz lzo zst bz2")}))
)

func (s *Server) needNetwork(c *call) error {
	administers := s.holds(c, "/", "Sys.Audit") && s.holds(c, "/", "Sys.Modify")
	if administers || s.holds(c, "/nodes/"+c.vars["node"], "Sys.AccessNetwork") {
		return nil
	}
	return &refusal{status: http.StatusForbidden, reason: "Permission check failed"}
}

func (s *Server) describeURL(c *call) (any, error) {
	if err := firstError(s.needNetwork(c), c.checkParams(urlParams)); err != nil {
		return nil, err
	}
	withoutQuery, _, _ := strings.Cut(c.Params["url"], "?")
	return object{
		"filename": path.Base(withoutQuery), "size": usualFileSize, "mimetype": "application/octet-stream",
	}, nil
}

// download, unlike an upload, leaves a file of the same name alone.
func (s *Server) download(c *call) (any, error) {
	if err := firstError(s.needTemplates(c), s.needNetwork(c), c.checkParams(downloadParams)); err != nil {
		return nil, err
	}
	node, content := c.vars["node"], c.Params["content"]
	store, err := s.enabledStore(c.vars["store"], node)
	switch {
	case err != nil:
		return nil, err
	case !store.holdsFiles():
		//nolint:staticcheck // Proxmox's words
		return nil, fmt.Errorf("can't upload to storage type '%s', not a file based storage!", store.Type)
	case !store.takes(content):
		return nil, fmt.Errorf("storage '%s' is not configured for content-type '%s'", store.Name, content)
	}
	name, err := nameFile(store, content, c.Params["filename"])
	if err != nil {
		return nil, err
	}
	if _, err := s.activeStore(store.Name, node); err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: "download", id: name.leaf, guest: &Guest{}, guestless: true, do: func() error {
		switch {
		case c.Params["compression"] != "" && content != "iso":
			return fmt.Errorf("decompression not supported for %s", content)
		case s.volume(node, name.fileID()) != nil && c.Params["checksum"] == "":
			return fmt.Errorf("refusing to override existing file '%s'", name.hostPath())
		}
		s.putFile(store, node, name.fileID())
		return nil
	}})
}
