package crash_test

import (
	"bufio"
	"encoding/binary"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"sync"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

var writeTag = regexp.MustCompile(`^(INSERT|UPDATE|DELETE|CREATE)`)

// watchDatabase puts a proxy before a database and returns its connection
// string. saved is called when a write has been committed, before the client hears of it.
func watchDatabase(t *testing.T, database string, saved func(what string)) string {
	t.Helper()
	u, err := url.Parse(database)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var links sync.WaitGroup
	t.Cleanup(links.Wait)
	t.Cleanup(func() { _ = listener.Close() })
	target := u.Host
	links.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			links.Go(func() { relay(client, target, saved) })
		}
	})
	u.Host = listener.Addr().String()
	return u.String()
}

// watchBucket calls saved when a write, the lock's too, has had its effect, before the client hears of it.
func watchBucket(b *testkit.Bucket, saved func(what string)) (stop func()) {
	var underWay sync.RWMutex
	b.Intercept(func(w http.ResponseWriter, r *http.Request) {
		underWay.RLock()
		defer underWay.RUnlock()
		if r.Method == http.MethodGet || r.Method == http.MethodHead {
			b.Forward(w, r)
			return
		}
		answer := httptest.NewRecorder()
		b.Forward(answer, r)
		if answer.Code < http.StatusMultipleChoices {
			saved(r.Method + " " + r.URL.Path)
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = io.Copy(w, answer.Body)
	})
	return func() {
		b.Intercept(nil)
		underWay.Lock()
		defer underWay.Unlock()
	}
}

// relay holds back each write's command tag until the server is ready for the next query.
func relay(client net.Conn, target string, saved func(string)) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	var held, tag []byte
	for from := bufio.NewReader(server); ; {
		head, err := from.Peek(5) // a type, and a length that counts itself
		if err != nil {
			return
		}
		message := make([]byte, 1+binary.BigEndian.Uint32(head[1:]))
		if _, err := io.ReadFull(from, message); err != nil {
			return
		}
		held = append(held, message...)
		switch {
		case message[0] == 'C' && writeTag.Match(message[5:]):
			tag = writeTag.Find(message[5:])
		case message[0] == 'Z' && tag != nil:
			saved("the database's " + string(tag))
			tag = nil
		}
		if tag == nil {
			if _, err := client.Write(held); err != nil {
				return
			}
			held = nil
		}
	}
}

// watchServer calls saved after each request but a read has had its effect, before the answer leaves.
func watchServer(s *testkit.StateServer, saved func(what string)) (stop func()) {
	s.SetHook(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		serve(w, r) // Its short answer stays in the buffer until this returns.
		if r.Method != http.MethodGet {
			saved(r.Method + " " + r.URL.Path)
		}
	})
	return func() { s.SetHook(nil) }
}
