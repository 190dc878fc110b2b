package pvesim

import (
	"cmp"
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
	answer := object{"size": usualFileSize, "mimetype": "application/octet-stream"}
	if _, name := path.Split(withoutQuery); name != "" {
		answer["filename"] = name
	}
	return answer, nil
}

// fileStore finds the store of a download or a pull.
func (s *Server) fileStore(c *call, content string) (*Store, error) {
	store, err := s.enabledStore(c.vars["store"], c.vars["node"])
	switch {
	case err != nil:
		return nil, err
	case !store.holdsFiles():
		//nolint:staticcheck // Proxmox's words
		return nil, fmt.Errorf("can't upload to storage type '%s', not a file based storage!", store.Type)
	case !store.takes(content):
		return nil, fmt.Errorf("storage '%s' is not configured for content-type '%s'", store.Name, content)
	}
	return store, nil
}

// download, unlike an upload, leaves a file of the same name alone.
func (s *Server) download(c *call) (any, error) {
	if err := firstError(s.needTemplates(c), s.needNetwork(c), c.checkParams(downloadParams)); err != nil {
		return nil, err
	}
	node, content := c.vars["node"], c.Params["content"]
	store, err := s.fileStore(c, content)
	if err != nil {
		return nil, err
	}
	name, err := nameFile(store, content, c.Params["filename"])
	if err != nil {
		return nil, err
	}
	if _, err := s.activeStore(store.Name, node); err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: "download", id: name.leaf, guest: &Guest{}, guestless: true, do: func() error {
		there, checksum := s.volume(node, name.fileID()), strings.ToLower(c.Params["checksum"])
		switch {
		case c.Params["compression"] != "" && content != "iso":
			return fmt.Errorf("decompression not supported for %s", content)
		case there != nil && checksum == "":
			return fmt.Errorf("refusing to override existing file '%s'", name.hostPath())
		case there != nil:
			return there.checkChecksum(c.Params["checksum-algorithm"], checksum)
		}
		file := s.putFile(store, node, name.fileID())
		if checksum != "" && c.Params["compression"] == "" { // else it is that of the file before it was unpacked
			file.Checksum = c.Params["checksum-algorithm"] + ":" + checksum
		}
		return nil
	}})
}

// checkChecksum lets a file pass unless it is known to have another.
func (v *Volume) checkChecksum(algorithm, want string) error {
	for _, known := range []string{v.Checksum, "sha256:" + v.SHA256} {
		if got, same := strings.CutPrefix(known, algorithm+":"); same && got != "" && got != want {
			return fmt.Errorf("checksum mismatch: got '%s' != expect '%s', aborting", got, want)
		}
	}
	return nil
}

const imagePart = `[a-z\d]+(([._]|__|-*)[a-z\d]+)*`

var pullParams = takes(rules{"filename": atMost(255), "reference!": matching(
	`(` + dnsLabel + `(\.` + dnsLabel + `)*(:\d+)?/)?` + imagePart + `(/` + imagePart + `)*:\w[\w.-]{0,127}`)})

// pullImage makes a container's template of an OCI image.
func (s *Server) pullImage(c *call) (any, error) {
	node := c.vars["node"]
	err := firstError(s.needTemplates(c), s.need(c, "/nodes/"+node, "Sys.AccessNetwork"), c.checkParams(pullParams))
	store, noStore := s.fileStore(c, "vztmpl")
	_, inactive := s.activeStore(c.vars["store"], node)
	if err := firstError(err, noStore, inactive); err != nil {
		return nil, err
	}
	leaf := safeFileName(cmp.Or(c.Params["filename"], c.Params["reference"])) + ".tar"
	id := store.Name + ":vztmpl/" + leaf
	if s.volume(node, id) != nil {
		return nil, fmt.Errorf("refusing to override existing file '%s'", leaf)
	}
	return s.spawn(c, job{kind: "ociregistrypull", id: leaf, guest: &Guest{}, guestless: true, do: func() error {
		s.putFile(store, node, id)
		return nil
	}})
}
