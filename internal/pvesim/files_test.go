package pvesim_test

import (
	"bytes"
	"io"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

// The checksums of "abc", from the standards that define them.
const (
	abcSHA256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	abcMD5    = "900150983cd24fb0d6963f7d28e17f72"
)

// uploadRequest sends "abc" as a file of this name to a store of pve2, after fields that are each name=value.
func (c *client) uploadRequest(store, filename, fields string) *http.Request {
	c.t.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for field := range strings.FieldsSeq(fields) {
		name, value, _ := strings.Cut(field, "=")
		_ = form.WriteField(name, value) // A buffer takes all.
	}
	file, _ := form.CreateFormFile("filename", filename)
	_, _ = io.WriteString(file, "abc")
	_ = form.Close()
	url := c.sim.Endpoint() + "api2/json/nodes/pve2/storage/" + store + "/upload"
	req, err := http.NewRequestWithContext(c.t.Context(), http.MethodPost, url, &body)
	if err != nil {
		c.t.Fatal(err)
	}
	req.Header.Set("Content-Type", form.FormDataContentType())
	return req
}

func TestUploadKeepsSizeAndChecksum(t *testing.T) {
	t.Parallel()
	c := connect(t, pvesim.Options{})
	before := len(c.sim.Files())
	for _, fields := range []string{"content=iso", "content=iso checksum-algorithm=md5 checksum=" + abcMD5} {
		if got := c.finish(c.do(c.uploadRequest("local", "my disc (1).iso", fields))); got != "task: OK" {
			t.Fatalf("%s: %s", fields, got)
		}
	}
	want := pvesim.Volume{
		ID: "local:iso/my_disc__1_.iso", Store: "local", Node: "pve2", Content: "iso", Format: "iso",
		Size: 3, SHA256: abcSHA256,
	}
	if got := c.sim.Files()[before:]; !slices.Equal(got, []pvesim.Volume{want}) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestRefusedUploads(t *testing.T) {
	t.Parallel()
	c := connect(t, pvesim.Options{})
	before := c.sim.Files()
	refused := func(req *http.Request, want string) {
		t.Helper()
		if got := c.finish(c.do(req)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %q", got, want)
		}
	}
	refused(c.uploadRequest("local", "a.txt", "content=iso"), "wrong file extension")
	refused(c.uploadRequest("local", "a.yml", "content=snippets"), "400 Parameter verification failed")
	refused(c.uploadRequest("nfs", "a.qcow2", "content=import"), "does not support 'import' content")
	refused(c.uploadRequest("local-zfs", "a.iso", "content=iso"), "can't upload to storage type 'zfspool'")
	refused(c.uploadRequest("local", "a.iso", "content=iso checksum-algorithm=sha256 checksum="+abcMD5),
		"task: checksum mismatch: got '"+abcSHA256)
	chunked := c.uploadRequest("local", "a.iso", "content=iso")
	chunked.ContentLength = -1
	refused(chunked, "501 chunked transfer encoding not supported")
	c.sim.SetToken(c.token, pvesim.ACL{"/": c.sim.Privileges("Datastore.AllocateTemplate")})
	refused(c.uploadRequest("local", "a.iso", "content=iso"), "(/storage/local, Datastore.AllocateTemplate)")
	if after := c.sim.Files(); !slices.Equal(after, before) {
		t.Errorf("the files are now %+v", after)
	}
}

func TestDownloads(t *testing.T) {
	t.Parallel()
	const download = "POST /nodes/pve1/storage/local/download-url url=https://images.invalid/a.img content=iso"
	c := connect(t, pvesim.Options{})
	c.play(`
		GET /nodes/pve1/query-url-metadata url=https://images.invalid/a.img?v=1 => "filename":"a.img"
		` + download + ` filename=a.qcow2 => wrong file extension
		` + download + ` filename=a.img => task: OK
		` + download + ` filename=a.img => refusing to override existing file '/var/lib/vz/template/iso/a.img'
		GET /nodes/pve1/storage/local/content => local:iso/a.img
		GET /nodes/pve2/storage/local/content => !local:iso/a.img
		GET /storage/local => "path":"/var/lib/vz"
		GET /storage/local-zfs => !"path"`)
	c.sim.SetToken(c.token, pvesim.ACL{"/": c.sim.Privileges("Sys.Modify", "Sys.AccessNetwork")})
	c.play(download + " filename=b.img => 403 Permission check failed")
}
