package crash_test

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"regexp"
	"sync"
	"testing"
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
