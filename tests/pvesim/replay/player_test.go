package replay_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

// recordedSecret is the secret that the recordings give every token that they set up.
const recordedSecret = "00000000-0000-0000-0000-000000000000"

// entry is one line of a recording.
type entry struct {
	Method, Path, Who string
	Params            map[string]any // a text, or a list for a repeated name
	Control           *struct {
		Method, Path string
		Body         json.RawMessage
	}
	answer
}

type answer struct {
	Status int
	Reason string
	Body   any
}

func (a answer) data() any { return lookUp(a.Body, "data") }

// upid returns the task that the answer began, or "".
func (a answer) upid() string {
	if text, _ := a.data().(string); strings.HasPrefix(text, "UPID:") {
		return text
	}
	return ""
}

var upidPattern = regexp.MustCompile(`UPID:[^/]+`)

// player sends one recording to a simulator of its own.
type player struct {
	t      *testing.T
	sim    *pvesim.Server
	client *http.Client
	ours   map[string]string // the simulator's UPID, MAC, UUID or digest, by Proxmox's
}

// replay returns the differences, each with its file and line.
func replay(t *testing.T, layout *pvesim.Layout, file, recording string) (differences []string) {
	t.Helper()
	sim := pvesim.Start(t, pvesim.Options{Layout: layout})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(sim.CertificatePEM())
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	p := &player{t, sim, &http.Client{Transport: transport}, map[string]string{}}
	requests := 0
	for i, line := range strings.Split(strings.TrimSpace(recording), "\n") {
		var e entry
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatalf("%s:%d: %v", file, i+1, err)
		}
		var found []string
		switch {
		case e.Control != nil:
			e.Method, e.Path = e.Control.Method, e.Control.Path
			found = p.control(e)
		case e.Method != "":
			requests++
			found = p.request(e)
		}
		for _, text := range found {
			path := upidPattern.ReplaceAllString(e.Path, "UPID")
			differences = append(differences, fmt.Sprintf("%s:%d: %s %s: %s", file, i+1, e.Method, path, text))
		}
	}
	if requests == 0 {
		t.Fatalf("%s holds no request", file)
	}
	return differences
}

func (p *player) control(e entry) []string {
	reply := httptest.NewRecorder()
	request := httptest.NewRequestWithContext(p.t.Context(), e.Method, e.Path, bytes.NewReader(e.Control.Body))
	p.sim.Control().ServeHTTP(reply, request)
	if reply.Code != http.StatusOK {
		return []string{"the control API refused: " + reply.Body.String()}
	}
	return nil
}

func (p *player) request(e entry) []string {
	if upid := upidPattern.FindString(e.Path); upid != "" && p.ours[upid] == "" {
		return []string{"the simulator began no such task"}
	}
	got, err := p.send(e)
	if err != nil {
		p.t.Fatalf("%s %s: %v", e.Method, e.Path, err)
	}
	if got.upid() != "" {
		p.sim.WaitIdle()
		p.ours[e.upid()] = got.upid()
	}
	p.pairIDs(e.data(), got.data())
	return compare(e, got)
}

func (p *player) send(e entry) (answer, error) {
	params := url.Values{}
	for name, value := range e.Params {
		values, repeated := value.([]any)
		if !repeated {
			values = []any{value}
		}
		for _, one := range values {
			params.Add(name, p.withOurIDs(fmt.Sprint(one)))
		}
	}
	target, form := url.URL{Path: "api2/json" + p.withOurIDs(e.Path)}, params.Encode()
	if e.Method == http.MethodGet || e.Method == http.MethodDelete {
		target.RawQuery, form = form, ""
	}
	request, err := http.NewRequestWithContext(
		p.t.Context(), e.Method, p.sim.Endpoint()+target.String(), strings.NewReader(form))
	if err != nil {
		return answer{}, err
	}
	token := p.sim.Token()
	if e.Who != "" {
		token = e.Who + "=" + recordedSecret
	}
	request.Header.Set("Authorization", "PVEAPIToken="+token)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := p.client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	got := answer{Status: response.StatusCode}
	_, got.Reason, _ = strings.Cut(response.Status, " ")
	body, err := io.ReadAll(response.Body)
	if err != nil || len(body) == 0 {
		return got, err
	}
	return got, json.Unmarshal(body, &got.Body)
}

// pairIDs notes the ids that the two sides made up for the same field, as a later request may quote one.
func (p *player) pairIDs(recorded, got any) {
	fields, _ := recorded.(map[string]any)
	for name, value := range fields {
		ours := randomID.FindAllString(fmt.Sprint(lookUp(got, name)), -1)
		for i, theirs := range randomID.FindAllString(fmt.Sprint(value), len(ours)) {
			p.ours[theirs] = ours[i]
		}
	}
}

func (p *player) withOurIDs(text string) string {
	for _, pattern := range []*regexp.Regexp{upidPattern, randomID} {
		text = pattern.ReplaceAllStringFunc(text, func(theirs string) string {
			if ours, known := p.ours[theirs]; known {
				return ours
			}
			return theirs
		})
	}
	return text
}
