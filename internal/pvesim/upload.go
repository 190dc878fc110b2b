package pvesim

import (
	"crypto"
	_ "crypto/md5"  //nolint:gosec // a checksum that Proxmox offers
	_ "crypto/sha1" //nolint:gosec // likewise
	"crypto/sha256"
	_ "crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
)

const uploadRoute = "POST " + storePath + "/upload"

var checksums = map[string]crypto.Hash{
	"md5": crypto.MD5, "sha1": crypto.SHA1, "sha224": crypto.SHA224,
	"sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512,
}

// received is all that is kept of an uploaded file.
type received struct {
	size     int64
	sha256   string
	checksum string // by the algorithm that the request named, if any
}

var errUploadFailed = errors.New("upload failed")

// readUpload reads a multipart body as Proxmox's proxy does: a few fields, and then the file, which comes last.
func (c *call) readUpload(r *http.Request) error {
	c.Params = map[string]string{}
	for name, values := range r.URL.Query() {
		c.Params[name] = strings.Join(values, ",")
	}
	parts, err := r.MultipartReader()
	if err != nil {
		return fmt.Errorf("upload 'Content-Type '%s' not implemented", r.Header.Get("Content-Type"))
	}
	for {
		part, err := parts.NextRawPart()
		if err != nil {
			return errUploadFailed
		}
		if part.FileName() != "" {
			return c.readFile(part)
		}
		value, err := io.ReadAll(io.LimitReader(part, 2048))
		if err != nil {
			return errUploadFailed
		}
		switch name := part.FormName(); name {
		case "content", "checksum", "checksum-algorithm":
			c.Params[name] = strings.TrimSpace(string(value))
		}
	}
}

func (c *call) readFile(part *multipart.Part) error {
	if part.FormName() != "filename" {
		return fmt.Errorf("wrong field name '%s' for file upload, expected 'filename'", part.FormName())
	}
	c.Params["filename"] = strings.TrimSpace(part.FileName())
	own := sha256.New()
	asked, sink := own, io.Writer(own)
	if algorithm, named := checksums[c.Params["checksum-algorithm"]]; named {
		asked = algorithm.New()
		sink = io.MultiWriter(own, asked)
	}
	size, err := io.Copy(sink, part)
	if err != nil {
		return errUploadFailed
	}
	c.file = &received{size, hex.EncodeToString(own.Sum(nil)), hex.EncodeToString(asked.Sum(nil))}
	return nil
}

var uploadParams = takesFile(nil)

// upload overwrites a file of the same name.
func (s *Server) upload(c *call) (any, error) {
	if err := firstError(s.needTemplates(c), c.checkParams(uploadParams)); err != nil {
		return nil, err
	}
	store, err := s.enabledStore(c.vars["store"], c.vars["node"])
	switch {
	case err != nil:
		return nil, err
	case !store.holdsFiles():
		return nil, fmt.Errorf("can't upload to storage type '%s'", store.Type)
	case c.file == nil:
		return nil, errors.New("missing temporary file name")
	}
	name, err := nameFile(store, c.Params["content"], c.Params["filename"])
	if err != nil {
		return nil, err
	}
	if !store.takes(name.content) {
		return nil, fmt.Errorf("storage '%s' does not support '%s' content", store.Name, name.content)
	}
	if _, err := s.activeStore(store.Name, c.vars["node"]); err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: "imgcopy", guest: &Guest{}, guestless: true, nameless: true, do: func() error {
		if want := c.Params["checksum"]; want != "" && !strings.EqualFold(want, c.file.checksum) {
			return fmt.Errorf("checksum mismatch: got '%s' != expect '%s'", c.file.checksum, want)
		}
		file := s.putFile(store, c.vars["node"], name.fileID())
		file.Size, file.SHA256, file.Checksum = c.file.size, c.file.sha256, ""
		return nil
	}})
}
