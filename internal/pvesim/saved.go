package pvesim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Snapshot is what a cluster holds, and the tasks that have ended.
// As JSON it can be kept in a fixture, beside a state that was made on that cluster.
type Snapshot struct {
	Taken   time.Time    `json:"taken"`
	Serial  int          `json:"serial"` // so that a process id or a MAC is not given out twice
	Guests  []savedGuest `json:"guests"`
	Volumes []Volume     `json:"volumes"`
	Tasks   []savedTask  `json:"tasks"`

	Files      []Volume              `json:"files,omitzero"` // if left out, the new cluster keeps its own
	Pools      map[string]Pool       `json:"pools,omitempty"`
	HAGroups   map[string]Settings   `json:"ha_groups,omitempty"`
	HARules    []Settings            `json:"ha_rules,omitempty"`
	Firewalls  map[string]Firewall   `json:"firewalls,omitempty"`
	Mappings   map[string]Mapping    `json:"mappings,omitempty"`
	Interfaces map[string]Interfaces `json:"interfaces,omitempty"` // by node
	Directory  Directory             `json:"directory,omitzero"`
}

type savedGuest struct {
	Guest
	ShutdownNS   time.Duration     `json:"shutdown_ns,omitempty"`
	Seed         map[string]string `json:"seed,omitempty"`
	SeedAtBootup map[string]string `json:"booted,omitempty"`
}

type savedTask struct {
	UPID  string    `json:"upid"`
	Node  string    `json:"node"`
	Kind  string    `json:"type"`
	User  string    `json:"user"`
	VMID  int       `json:"vmid"`
	ID    string    `json:"id,omitempty"`
	PID   int       `json:"pid"`
	Began time.Time `json:"began"`
	Exit  string    `json:"exit"`
}

// Snapshot waits for the running tasks, and returns what the cluster then holds.
func (s *Server) Snapshot() Snapshot {
	s.WaitIdle()
	snapshot := Snapshot{Taken: time.Now(), Volumes: s.Volumes(), Files: s.Files()}
	snapshot.Pools, snapshot.Firewalls = s.Pools(), s.Firewalls()
	snapshot.HAGroups, snapshot.HARules = s.HAGroups(), s.HARules()
	s.mu.Lock()
	defer s.mu.Unlock()
	snapshot.Serial, snapshot.Mappings, snapshot.Interfaces = s.serial, deepCopy(s.mappings), map[string]Interfaces{}
	snapshot.Directory = deepCopy(s.directory)
	for name, n := range s.nodes {
		if len(n.made.Written)+len(n.made.Applied) > 0 {
			snapshot.Interfaces[name] = deepCopy(n.made)
		}
	}
	for _, g := range s.sortedGuests() {
		snapshot.Guests = append(snapshot.Guests, savedGuest{g.snapshot(), g.ShutdownTime, g.seed, g.booted})
	}
	for _, upid := range sortedKeys(s.tasks) {
		t := s.tasks[upid]
		snapshot.Tasks = append(snapshot.Tasks, savedTask{
			upid, t.node, t.kind, t.user, t.vmid, t.id, t.pid, t.began, t.exit,
		})
	}
	return snapshot
}

// Restore puts a snapshot into a new cluster. Each running guest goes on from the uptime that it had.
func (s *Server) Restore(snapshot Snapshot) {
	defer s.edit()()
	s.serial = max(s.serial, snapshot.Serial)
	maps.Copy(s.pools, deepCopy(snapshot.Pools))
	maps.Copy(s.firewalls, deepCopy(snapshot.Firewalls))
	maps.Copy(s.haGroups, deepCopy(snapshot.HAGroups))
	maps.Copy(s.mappings, deepCopy(snapshot.Mappings))
	s.haRules, s.directory = deepCopy(snapshot.HARules), snapshot.Directory.editable()
	for name, made := range snapshot.Interfaces {
		s.mustNode(name).made = deepCopy(made)
	}
	if snapshot.Files != nil {
		s.volumes[0] = nil
	}
	for _, saved := range snapshot.Guests {
		g := saved.snapshot()
		must(s.checkFree(&g))
		g.Config, g.Pending, g.Deleting = editable(g.Config), editable(g.Pending), editable(g.Deleting)
		g.ShutdownTime, g.seed, g.booted = saved.ShutdownNS, saved.Seed, saved.SeedAtBootup
		if g.Running {
			g.Started = time.Now().Add(g.Started.Sub(snapshot.Taken))
		}
		s.keepPool(g.Pool)
		g.takeSample()
		s.guests[g.VMID] = &g
	}
	for _, volume := range slices.Concat(snapshot.Files, snapshot.Volumes) {
		s.volumes[volume.VMID] = append(s.volumes[volume.VMID], &volume)
	}
	for _, t := range snapshot.Tasks {
		s.tasks[t.UPID] = &task{
			upid: t.UPID, node: t.Node, kind: t.Kind, user: t.User,
			vmid: t.VMID, id: cmp.Or(t.ID, fmt.Sprint(t.VMID)), pid: t.PID, began: t.Began, exit: t.Exit,
		}
	}
}

// deepCopy copies a value that JSON holds whole.
func deepCopy[T any](value T) (copied T) {
	must(json.Unmarshal(encode(value), &copied))
	return copied
}

// editable returns a copy that is not nil.
func editable[V any](m map[string]V) map[string]V {
	copied := map[string]V{}
	maps.Copy(copied, m)
	return copied
}
