package semaphore

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"fleet.vms/internal/fault"
)

var tarballName = regexp.MustCompile(`^fleet-vms-[0-9][0-9A-Za-z.+-]*\.tar\.gz$`)

// pinCollection returns the files in folder that make Semaphore install exactly this tarball.
func pinCollection(repo, folder, tarball string) ([]outputFile, error) {
	var outputs []outputFile
	source, sourceType, comment := tarball, "url", ownName
	if strings.Contains(tarball, "://") {
		if u, ok := parseWebURL(tarball); !ok || !tarballName.MatchString(path.Base(u.Path)) {
			return nil, notARelease("The URL must be http or https, hold no login, and end in fleet-vms-VERSION.tar.gz")
		}
	} else {
		data, version, err := readRelease(tarball)
		if err != nil {
			return nil, err
		}
		// ansible-galaxy runs at the top of the checkout. Semaphore runs it again
		// only if the requirements have changed, so they hold the hash.
		source, sourceType = path.Join(folder, "fleet-vms-"+version+".tar.gz"), "file"
		comment += fmt.Sprintf(", sha256 %x", sha256.Sum256(data))
		outputs = append(outputs, outputFile{source, data, true})
	}
	name := path.Join(folder, "requirements.yml")
	data, err := requirements(filepath.Join(repo, name), &yaml.Node{
		Kind: yaml.MappingNode, HeadComment: comment,
		Content: []*yaml.Node{scalar("name"), scalar(source), scalar("type"), scalar(sourceType)},
	})
	return append(outputs, outputFile{name, data, true}), err
}

func notARelease(format string, args ...any) error {
	return fault.New(fault.Request, "This is not a release tarball", format+".", args...).
		Then("Give --tarball the fleet-vms-VERSION.tar.gz that make dist writes. " +
			"Semaphore's image has no Go to build the binary with.")
}

// readRelease returns a tarball and its version, if it is this collection with a binary in it.
func readRelease(name string) (data []byte, version string, err error) {
	if data, err = os.ReadFile(name); err != nil {
		return nil, "", notARelease("%w", err)
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, "", notARelease("%s: %w", name, err)
	}
	var manifest struct {
		Info struct{ Namespace, Name, Version string } `json:"collection_info"`
	}
	hasBinary := false
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && path.Clean(header.Name) == "MANIFEST.json" {
			err = json.NewDecoder(io.LimitReader(archive, maxFileSize)).Decode(&manifest)
		}
		if err != nil {
			return nil, "", notARelease("%s: %w", name, err)
		}
		hasBinary = hasBinary ||
			(header.Typeflag == tar.TypeReg && strings.HasPrefix(path.Clean(header.Name), "libexec/"))
	}
	switch info := manifest.Info; {
	case info.Namespace+"."+info.Name != ownName || !tarballName.MatchString("fleet-vms-"+info.Version+".tar.gz"):
		return nil, "", notARelease("%s does not hold the collection %s", name, ownName)
	case !hasBinary:
		return nil, "", notARelease("%s has no binary in libexec", name)
	}
	return data, manifest.Info.Version, nil
}

// requirements returns a requirements file, which may not exist yet, with entry in place of any earlier one of ours.
func requirements(name string, entry *yaml.Node) ([]byte, error) {
	root, err := readYAML(name)
	if errors.Is(err, fs.ErrNotExist) {
		root, err = &yaml.Node{Kind: yaml.MappingNode}, nil
	}
	if err != nil {
		return nil, err
	}
	list := child(root, "collections")
	switch {
	case list == nil:
		list = &yaml.Node{}
		root.Content = append(root.Content, scalar("collections"), list)
	case list.Kind != yaml.SequenceNode && list.Tag != "!!null":
		return nil, fault.New(fault.Configuration, "Invalid requirements", "collections must be a list.").
			In(fault.Place{File: name, Line: list.Line})
	}
	list.Kind, list.Tag, list.Value, list.Style = yaml.SequenceNode, "", "", 0
	list.Content = append(slices.DeleteFunc(list.Content, isOurs), entry)

	out := bytes.NewBufferString("---\n")
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(root), encoder.Close())
	return out.Bytes(), err
}

// isOurs reports whether an entry of the requirements installs this collection: by name, as a tarball or from git.
func isOurs(entry *yaml.Node) bool {
	names := []*yaml.Node{entry, child(entry, "name"), child(entry, "source")}
	return slices.ContainsFunc(names, func(n *yaml.Node) bool {
		if n == nil {
			return false
		}
		location := n.Value
		if i := strings.IndexAny(location, "?#,"); i >= 0 {
			location = location[:i]
		}
		base := path.Base(location)
		return strings.TrimSuffix(base, ".git") == ownName || tarballName.MatchString(base)
	})
}

func scalar(s string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s} }
