// Package pvesim simulates the API of a Proxmox VE cluster, over HTTPS on
// loopback, so that the real provider can run with no hypervisor behind it.
//
// It refuses what Proxmox refuses and accepts what Proxmox accepts, however
// unwise, and it keeps a log of what a guest would have felt. A test drives it
// from two sides: the product calls the API, and the test calls the methods of
// Server, which stand for an administrator or an accident. Those methods leave
// no event, and panic when they name a guest, node or store that is not there.
package pvesim

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// What a new cluster holds. Every node has the stores local (ISOs and container
// templates), local-zfs and local-lvm; nfs and ceph are shared.
const (
	DefaultToken = "fleet@pve!sim=5f0c2a1e-7b3d-4c59-9e86-0d41a7c3b2f8"
	InstallerISO = "local:iso/fleet-nixos-installer.iso"
	// SharedISO lets a VM migrate, which Proxmox refuses while a local ISO is in its drive.
	SharedISO         = "nfs:iso/fleet-nixos-installer.iso"
	ContainerTemplate = "local:vztmpl/debian.tar.zst"
)

// Options shape a cluster. The zero value is three nodes on which nothing takes time.
type Options struct {
	Port  int      // 0 takes a free one
	Nodes []string // pve1, pve2 and pve3 unless set
	Token string   // holds every privilege; DefaultToken unless set
	Major int      // the release of Proxmox VE: 8, or 9 unless set

	Layout *Layout // instead of Nodes; with none, no bridge and no size is refused

	// NextID is the datacenter's range for free VMIDs, without Upper itself. 100 and 1,000,000 unless set.
	NextID struct{ Lower, Upper int }

	// TimeScale shortens a guest's ShutdownTime and Proxmox's wait for it: at 0.01 a minute
	// passes in 0.6 s. Which of the two ends first does not depend on it. 1 unless set.
	TimeScale float64

	Latency   time.Duration // added to every request
	TaskTime  time.Duration // how long a task runs; with 0 it is over before its UPID is sent
	StartTime time.Duration // how much longer than that a guest's start runs
	AllocTime time.Duration // how long each new volume holds its store's lock
	LockWait  time.Duration // how long a task waits for a lock; 10 s unless set
	Agent     Agent         // for guests that SetAgent has not named
}

// Server is one simulated cluster. Its methods are safe for concurrent use, also from hooks.
type Server struct {
	address     string
	certificate tls.Certificate
	began       time.Time
	closing     chan struct{}
	closeOnce   sync.Once
	workers     sync.WaitGroup

	mu       sync.Mutex // guards all below; released only inside unlocked
	http     *http.Server
	listener net.Listener
	options  Options
	nodes    map[string]*node
	stores   map[string]*Store
	volumes  map[int][]*Volume // by owner; 0 holds ISOs and templates
	guests   map[int]*Guest
	pools    map[string]Pool
	agents   map[string]Agent
	accounts map[string]*account // by token, ticket or user and password
	tasks    map[string]*task
	held     map[string]bool // file and storage locks
	faults   []*Fault
	hooks    Hooks
	events   []*Event
	counts   map[string]int
	serial   int // the source of process ids, MACs and volume identities
	polled   time.Time
	listings map[listingKey]listing

	haGroups  map[string]Settings
	haRules   []Settings
	firewalls map[string]Firewall // see Firewalls
	mappings  map[string]Mapping  // by path, such as /mapping/pci/gpu
	directory Directory
}

// New starts a cluster. The caller closes it.
func New(options Options) (*Server, error) {
	options.Token = cmp.Or(options.Token, DefaultToken)
	options.Major = cmp.Or(options.Major, 9)
	options.LockWait = cmp.Or(options.LockWait, 10*time.Second)
	options.TimeScale = cmp.Or(options.TimeScale, 1)
	if options.Layout != nil {
		if len(options.Nodes) > 0 {
			return nil, errors.New("both a layout and a list of nodes are given. Leave out the list")
		}
		if err := options.Layout.check(); err != nil {
			return nil, fmt.Errorf("the layout is not valid:\n%w", err)
		}
		options.Nodes = sortedKeys(options.Layout.Nodes)
	}
	if len(options.Nodes) == 0 {
		options.Nodes = []string{"pve1", "pve2", "pve3"}
	}
	certificate, err := selfSigned()
	if err != nil {
		return nil, err
	}
	s := &Server{
		address: net.JoinHostPort("127.0.0.1", strconv.Itoa(options.Port)), certificate: certificate,
		closing: make(chan struct{}), options: options, began: time.Now(), polled: time.Now(),
		nodes: map[string]*node{}, stores: map[string]*Store{}, volumes: map[int][]*Volume{},
		guests: map[int]*Guest{}, pools: map[string]Pool{}, agents: map[string]Agent{},
		accounts: map[string]*account{}, tasks: map[string]*task{}, held: map[string]bool{},
		counts: map[string]int{}, listings: map[listingKey]listing{},
		haGroups: map[string]Settings{}, firewalls: map[string]Firewall{}, mappings: map[string]Mapping{},
		directory: Directory{}.editable(),
	}
	s.furnish(cmp.Or(options.Layout, &Layout{}))
	s.SetToken(options.Token, ACL{"/": s.Privileges()})
	if s.address, err = s.listen(); err != nil {
		return nil, err
	}
	return s, nil
}

// TB is the part of testing.TB that Start needs.
type TB interface {
	Helper()
	Fatal(args ...any)
	Cleanup(func())
}

// Start is New for a test, and closes the cluster when the test ends.
func Start(t TB, options Options) *Server {
	t.Helper()
	s, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func (s *Server) listen() (address string, err error) {
	listener, err := tls.Listen("tcp", s.address, &tls.Config{
		Certificates: []tls.Certificate{s.certificate}, MinVersion: tls.VersionTLS12,
	})
	if err != nil {
		return "", fmt.Errorf("starting the simulator: %w", err)
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(s.serve),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0), // killed clients and refused certificates are everyday here
	}
	s.http, s.listener = server, listener
	s.workers.Go(func() { _ = server.Serve(listener) })
	return listener.Addr().String(), nil
}

// Endpoint returns the URL to give the provider.
func (s *Server) Endpoint() string { return "https://" + s.address + "/" }

// Token returns the token that starts with every privilege.
func (s *Server) Token() string { return s.options.Token }

// Nodes returns the names of the nodes.
func (s *Server) Nodes() []string { return s.options.Nodes }

// SetDown makes the whole API refuse connections, or answer again at the same
// endpoint. Guests and tasks go on.
func (s *Server) SetDown(down bool) {
	defer s.edit()()
	switch {
	case down && s.http != nil:
		_ = s.listener.Close() // Serve may not have taken it yet
		_ = s.http.Close()
		s.http = nil
	case !down && s.http == nil:
		if _, err := s.listen(); err != nil {
			panic(err)
		}
	}
}

// SetLatency changes Options.Latency.
func (s *Server) SetLatency(d time.Duration) {
	defer s.edit()()
	s.options.Latency = d
}

// SetTaskTime changes Options.TaskTime for tasks that start from now on.
func (s *Server) SetTaskTime(d time.Duration) {
	defer s.edit()()
	s.options.TaskTime = d
}

// Close stops the API, hurries the running tasks and waits for them.
func (s *Server) Close() {
	s.closeOnce.Do(func() { close(s.closing) })
	s.SetDown(true)
	s.workers.Wait()
}

// edit takes the mutex for a change, and returns what releases it.
func (s *Server) edit() (done func()) {
	s.mu.Lock()
	return func() {
		clear(s.listings)
		s.mu.Unlock()
	}
}

// unlocked lets others at the cluster while f runs.
func (s *Server) unlocked(f func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	f()
}

// pause lets time pass, and reports false once the server is closing.
func (s *Server) pause(d time.Duration) (open bool) {
	if d <= 0 {
		return true
	}
	s.unlocked(func() {
		select {
		case <-time.After(d):
			open = true
		case <-s.closing:
		}
	})
	return open
}

func (s *Server) next() int {
	s.serial++
	return s.serial
}
