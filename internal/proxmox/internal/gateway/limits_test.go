package gateway

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"fleet.vms/internal/proxmox/internal/api"
)

var brief = Options{Limits: api.Limits{
	Answer: 800 * time.Millisecond, Upload: 3 * time.Second, Repeat: 100 * time.Millisecond, Silence: 1500 * time.Millisecond,
}}

// deaf is a server that never answers what has this in its path. It returns how often it was asked that.
func deaf(t *testing.T, to string) (*rig, *atomic.Int32) {
	t.Helper()
	asked := new(atomic.Int32)
	return served(t, brief, nil, func(w http.ResponseWriter, req *http.Request) {
		if strings.Contains(req.URL.Path, to) {
			asked.Add(1)
			_, _ = w.Write([]byte(`{"da`)) // the limit is for the whole answer
			_ = http.NewResponseController(w).Flush()
			<-req.Context().Done()
			panic(http.ErrAbortHandler)
		}
		_, _ = w.Write([]byte(`{"data": {}}`))
	}), asked
}

func TestASilentServerIsGivenUpHoweverManyGuestsItHas(t *testing.T) {
	t.Parallel()
	r, asked := deaf(t, "/")
	r.want(r.call("GET /version"), "424 GET /version: no answer from "+r.server+": timed out after")
	var last string
	for vmid := range 100 {
		last = r.call(fmt.Sprintf("GET /nodes/pve%d/qemu/%d/config", vmid%3, vmid))
	}
	r.want(last, "no answer from "+r.server+" for 1.5s, starting with GET /version")
	if _, err := r.own().Version(t.Context()); !errors.Is(err, api.ErrGivenUp) || api.IsPassing(err) || asked.Load() > 4 {
		t.Errorf("it was asked %d times, and our own call got %v", asked.Load(), err)
	}
}

func TestASilentNodeIsGivenUpAlone(t *testing.T) {
	t.Parallel()
	r, _ := deaf(t, "/pve2/")
	for vmid := range 20 {
		r.want(r.call(fmt.Sprintf("GET /nodes/pve2/qemu/%d/config", vmid)), "424")
		r.want(r.call(fmt.Sprintf("GET /nodes/pve1/qemu/%d/config", vmid)), "200")
	}
	r.want(fmt.Sprint(r.own().GivenUp("pve2")), "no answer from node pve2 of")
	if err := r.own().GivenUp("pve1"); err != nil {
		t.Error(err)
	}
}

func TestANodeThatAloneWasAskedDoesNotTakeItsServerWithIt(t *testing.T) {
	t.Parallel()
	r, _ := deaf(t, "/pve2/")
	for r.own().GivenUp("pve2") == nil {
		r.want(r.call("GET /nodes/pve2/qemu/100/status/current"), "424")
	}
	r.want(r.call("GET /nodes/pve1/qemu/101/config"), "200")
	r.want(r.call("GET /nodes/pve2/qemu/100/config"), "no answer from node pve2 of")
}

func TestOnlyTheCallThatKeepsAskingASilentNodeIsAbandoned(t *testing.T) {
	t.Parallel()
	r, _ := deaf(t, "/pve2/")
	var abandoned [2]atomic.Bool
	for i := range abandoned {
		pass := r.Open(Permit{Endpoint: r.server, Create: true})
		pass.Follow(100+i, func(why error) { abandoned[i].Store(errors.Is(why, api.ErrGivenUp)) })
	}
	ask := func() {
		r.want(r.call("GET /nodes/pve1/qemu/101/status/current"), "200")
		r.want(r.call("GET /nodes/pve2/qemu/100/status/current"), "424")
	}
	for r.own().GivenUp("pve2") == nil {
		ask()
	}
	ask()
	time.Sleep(3 * brief.Limits.Repeat)
	if ask(); !abandoned[0].Load() || abandoned[1].Load() {
		t.Errorf("want the first alone abandoned: %v, %v", abandoned[0].Load(), abandoned[1].Load())
	}
}

func TestOneKindOfReadThatHangsIsNotWaitedForInFullAgain(t *testing.T) {
	t.Parallel()
	r, _ := deaf(t, "/pending")
	r.call("GET /nodes/pve1/qemu/1/pending")
	began := time.Now()
	for vmid := range 10 {
		r.want(r.call(fmt.Sprintf("GET /nodes/pve1/qemu/%d/config", vmid)), "200")
		r.want(r.call(fmt.Sprintf("GET /nodes/pve1/qemu/%d/pending", vmid)), "timed out")
	}
	if took := time.Since(began); took > 6*brief.Limits.Answer {
		t.Errorf("ten more took %s", took)
	}
}

func TestAHungStoreIsGivenUpHoweverManyVolumesItHas(t *testing.T) {
	t.Parallel()
	r, asked := deaf(t, "/nfs/")
	var last string
	for vmid := range 100 {
		r.want(r.call(fmt.Sprintf("GET /nodes/pve1/storage/zfs/content/zfs:vm-%d-disk-0", vmid)), "200")
		last = r.call(fmt.Sprintf("GET /nodes/pve1/storage/nfs/content/nfs:vm-%d-disk-1", vmid))
	}
	if r.want(last, "no answer from store nfs on node pve1 of "+r.server); asked.Load() > 10 {
		t.Errorf("it was asked %d times", asked.Load())
	}
}

// drip gives a piece now and then, as a slow line would take it.
type drip struct{ pieces int }

const piece = 16 << 10

func (d *drip) Read(p []byte) (int, error) {
	if d.pieces == 0 {
		return 0, io.EOF
	}
	d.pieces--
	time.Sleep(brief.Limits.Answer / 8)
	return copy(p, make([]byte, piece)), nil
}

func TestAnUploadIsStreamedAndMayTakeAsLongAsItMoves(t *testing.T) {
	t.Parallel()
	const pieces = 24
	r := served(t, brief, nil, func(w http.ResponseWriter, req *http.Request) {
		began := time.Now()
		size, err := io.Copy(io.Discard, req.Body)
		streamed := time.Since(began) > brief.Limits.Answer
		time.Sleep(brief.Limits.Answer * 3 / 2) // as a proxy does, while it passes the file on
		_, _ = fmt.Fprint(w, size, req.ContentLength, err, streamed)
	})
	r.BeginApply()
	header := http.Header{"Authorization": {"PVEAPIToken=" + r.given.GetAttr("api_token").AsString()}}
	got := r.send("POST", "/nodes/pve1/storage/local/upload", header, &drip{pieces}, pieces*piece)
	r.want(got, fmt.Sprint(pieces*piece, pieces*piece, nil, true))
}

func TestALongUploadThatBreaksIsNoLongSilence(t *testing.T) {
	t.Parallel()
	const pieces = 24
	r := served(t, brief, nil, func(w http.ResponseWriter, req *http.Request) {
		if size, _ := io.Copy(io.Discard, req.Body); size > 0 {
			panic(http.ErrAbortHandler)
		}
	})
	r.BeginApply()
	header := http.Header{"Authorization": {"PVEAPIToken=" + r.given.GetAttr("api_token").AsString()}}
	r.want(r.send("POST", "/nodes/pve1/storage/local/upload", header, &drip{pieces}, pieces*piece), "424")
	r.want(r.call("GET /nodes/pve1/qemu/100/config"), "200")
}
