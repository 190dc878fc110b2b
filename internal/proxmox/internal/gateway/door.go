package gateway

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/api"
)

const (
	maxBody    = 8 << 20 // of a request that is no upload; Proxmox takes far less
	headerTime = 30 * time.Second
	// StatusNoAnswer tells the provider that Proxmox gave none. It would repeat a create or a destroy on any 5xx.
	StatusNoAnswer = http.StatusFailedDependency
)

// door is the listener for the provider instances that share one client.
type door struct {
	gateway *Gateway
	client  *api.Client
	useless error // why there is no client
	keys    *keys
	server  *http.Server
	address string
}

func openDoor(g *Gateway, client *api.Client, useless error) (*door, error) {
	certificate, err := newCertificate()
	if err != nil {
		return nil, err
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		Certificates: []tls.Certificate{certificate},
		MinVersion:   tls.VersionTLS13,
		// The provider keeps only two connections open, and so shakes hands often. On loopback, the cheapest will do.
		CurvePreferences:       []tls.CurveID{tls.X25519},
		SessionTicketsDisabled: true,
	})
	if err != nil {
		return nil, err
	}
	d := &door{gateway: g, client: client, useless: useless, address: listener.Addr().String()}
	if client != nil {
		d.keys = newKeys(client.Login())
	}
	d.server = &http.Server{Handler: d, ReadHeaderTimeout: headerTime, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = d.server.Serve(listener) }() // It ends only when it is closed.
	return d, nil
}

// newCertificate makes one that nobody checks: the provider insists on https, and can be given no authority.
func newCertificate() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{NotAfter: time.Now().AddDate(1, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
}

func (d *door) close() { _ = d.server.Close() }

// settings returns a provider block with the door in the place of its server. A release gets only what it knows.
func (d *door) settings(block cty.Value) cty.Value {
	changed := map[string]cty.Value{"endpoint": cty.StringVal("https://" + d.address + "/"), "insecure": cty.True}
	if d.keys != nil {
		for name, value := range d.keys.arguments() {
			changed[name] = cty.StringVal(value)
		}
	}
	arguments := block.AsValueMap()
	for name, value := range changed {
		if _, has := arguments[name]; has {
			arguments[name] = value
		}
	}
	return cty.ObjectVal(arguments)
}

func (d *door) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	answer, err := d.answer(req)
	if failure, ok := errors.AsType[*api.Error](err); ok && failure.Code != 0 {
		answer = refusal(failure.Code, failure.Reason)
	} else if err != nil {
		answer = refusal(StatusNoAnswer, err.Error())
	}
	if !answer.OK() {
		sendRefusal(w, answer)
		return
	}
	w.Header().Set("Content-Type", answer.Header.Get("Content-Type"))
	w.Header().Set("Content-Length", fmt.Sprint(len(answer.Body)))
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body) // If the provider has gone, so has the need.
}

func (d *door) answer(req *http.Request) (*api.Answer, error) {
	if d.client == nil {
		return nil, d.useless
	}
	path, isAPI := strings.CutPrefix(req.URL.EscapedPath(), api.Root+"/")
	r := &api.Request{Method: req.Method, Path: "/" + path, Query: req.URL.RawQuery, Header: req.Header.Clone()}
	if r.Method == http.MethodPost && r.Path == api.LoginPath && !d.keys.open(req) {
		return d.keys.logIn(req, d.client)
	}
	if !d.keys.open(req) || !isAPI {
		return stranger(), nil
	}
	for _, own := range []string{"Authorization", "Cookie", "CSRFPreventionToken", "Accept-Encoding", "Connection"} {
		r.Header.Del(own)
	}
	if isUpload(r) {
		r.Upload, r.UploadSize = req.Body, req.ContentLength
		return d.gateway.providerCall(req.Context(), d.client, r)
	}
	var err error
	if r.Body, err = io.ReadAll(http.MaxBytesReader(nil, req.Body, maxBody)); err != nil {
		return nil, err
	}
	return d.gateway.providerCall(req.Context(), d.client, r)
}

func refusal(code int, reason string) *api.Answer {
	return &api.Answer{Code: code, Reason: strings.Join(strings.Fields(reason), " ")}
}

// sendRefusal passes on the reason in the status line, which the provider reads and net/http can't write.
// It passes on no header: a Location would lead the provider past the gateway.
func sendRefusal(w http.ResponseWriter, answer *api.Answer) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	response := http.Response{
		StatusCode: answer.Code, Status: answer.Reason, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		ContentLength: int64(len(answer.Body)), Body: io.NopCloser(bytes.NewReader(answer.Body)),
	}
	_ = response.Write(conn)
}
