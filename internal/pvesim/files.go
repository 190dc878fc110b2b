package pvesim

import (
	"cmp"
	"path"
	"regexp"
	"strings"
)

const usualFileSize = 1 << 30

// AddFile uploads a file of 1 GiB, such as local:iso/debian.iso, to the given nodes or to all.
func (s *Server) AddFile(id string, nodes ...string) {
	defer s.edit()()
	name, _, _ := strings.Cut(id, ":")
	store, err := s.findStore(name)
	must(err)
	if len(nodes) == 0 {
		nodes = s.options.Nodes
	}
	for _, node := range nodes {
		s.putFile(store, node, id)
	}
}

// Files returns the ISOs, templates and other files of no guest, by age. One on a local store is there for each node.
func (s *Server) Files() []Volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	files := []Volume{}
	for _, v := range s.volumes[0] {
		files = append(files, *v)
	}
	return files
}

// putFile returns a node's file with this ID, which it makes if there is none.
func (s *Server) putFile(store *Store, node, id string) *Volume {
	if v := s.volume(node, id); v != nil {
		return v
	}
	_, rest, _ := strings.Cut(id, ":")
	content, _, _ := strings.Cut(rest, "/")
	extension := strings.TrimPrefix(path.Ext(rest), ".")
	formats := map[string]string{"iso": "iso", "snippets": "snippet", "vztmpl": "t" + strings.TrimPrefix(extension, "t")}
	format := cmp.Or(formats[content], extension)
	v := &Volume{
		ID: id, Store: store.Name, Node: store.home(node), Content: content, Format: format, Size: usualFileSize,
	}
	s.volumes[0] = append(s.volumes[0], v)
	return v
}

// takesFile is the schema of a route that makes a file.
func takesFile(more rules) schema {
	return takes(more, rules{
		"content!": oneOf("iso vztmpl import"), "filename!": atMost(255),
		"checksum": nil, "checksum-algorithm": oneOf("md5 sha1 sha224 sha256 sha384 sha512"),
	}).onlyWith("checksum", "checksum-algorithm").onlyWith("checksum-algorithm", "checksum")
}

func (s *Server) needTemplates(c *call) error {
	return s.need(c, "/storage/"+c.vars["store"], "Datastore.AllocateTemplate")
}

var (
	unsafeInFileName = regexp.MustCompile(`[^a-zA-Z0-9_.-]`)
	fileNamePatterns = map[string]*regexp.Regexp{
		"iso":    regexp.MustCompile(`(?i).\.(iso|img)$`),
		"vztmpl": regexp.MustCompile(`(?i).\.tar(\.(gz|xz|zst|bz2))?$`),
		"import": regexp.MustCompile(`.\.(ova|qcow2|raw|vmdk)$`),
	}
)

func safeFileName(name string) string {
	return unsafeInFileName.ReplaceAllString(name[strings.LastIndexAny(name, `/\`)+1:], "_")
}

// nameFile gives a new file the name that Proxmox would, which has only safe characters.
func nameFile(store *Store, content, filename string) (volumeName, error) {
	leaf := safeFileName(filename)
	switch {
	case fileNamePatterns[content].MatchString(leaf):
		return volumeName{store: store, content: content, leaf: leaf}, nil
	case content == "import":
		return volumeName{}, badParam("filename", "invalid filename or wrong extension")
	}
	return volumeName{}, badParam("filename", "wrong file extension")
}

// fileID is the ID of a volume that is no guest's disk.
func (n volumeName) fileID() string { return n.store.Name + ":" + n.content + "/" + n.leaf }
