package pvesim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Store is a storage of the cluster.
type Store struct {
	Name     string
	Type     string   // such as dir, nfs, zfspool, lvmthin, lvm or rbd
	Content  []string // such as images, rootdir, iso or vztmpl
	Shared   bool     // one for the cluster, rather than one on each node
	Capacity int64    // in bytes. Only lvm refuses a volume that does not fit, as the other types are thin
	Offline  bool     // it is listed as inactive, and whatever needs its volumes fails
	Nodes    []string // the nodes that may use it; all unless set
}

// AddStore adds a store, or replaces its settings and keeps its volumes.
func (s *Server) AddStore(store Store) {
	defer s.edit()()
	s.stores[store.Name] = &store
}

// SetStoreActive takes a store offline on every node, or brings it back.
func (s *Server) SetStoreActive(name string, active bool) {
	defer s.edit()()
	store, err := s.findStore(name)
	must(err)
	store.Offline = !active
}

// home is the node that a volume made on this node belongs to: none, if the store is shared.
func (st *Store) home(node string) string {
	if st.Shared {
		return ""
	}
	return node
}

func (st *Store) takes(content string) bool { return slices.Contains(st.Content, content) }

func (st *Store) isEnabledOn(node string) bool {
	return len(st.Nodes) == 0 || slices.Contains(st.Nodes, node)
}

func (s *Server) findStore(name string) (*Store, error) {
	if store := s.stores[name]; store != nil {
		return store, nil
	}
	return nil, fmt.Errorf("storage '%s' does not exist", name)
}

// enabledStore asks only the cluster's configuration, as Proxmox does before it starts a task.
func (s *Server) enabledStore(name, node string) (*Store, error) {
	store, err := s.findStore(name)
	if err == nil && !store.isEnabledOn(node) {
		return nil, fmt.Errorf("storage '%s' is not available on node '%s'", name, node)
	}
	return store, err
}

// activeStore returns a store whose volumes the node can reach.
func (s *Server) activeStore(name, node string) (*Store, error) {
	store, err := s.enabledStore(name, node)
	if err == nil && store.Offline {
		return nil, fmt.Errorf("storage '%s' is not online", name)
	}
	return store, err
}

// imageStore checks a store that a request names as the place for a VM's disks.
func (s *Server) imageStore(name, node string) (*Store, error) {
	store, err := s.enabledStore(name, node)
	if err != nil {
		return nil, err
	}
	return store, store.checkTakesImages()
}

func (st *Store) checkTakesImages() error {
	if !st.takes("images") {
		return badParam("storage", "storage '%s' does not support vm images", st.Name)
	}
	return nil
}

func (s *Server) needSpace(c *call, store string) error {
	return s.need(c, "/storage/"+store, "Datastore.AllocateSpace")
}

func (s *Server) used(store *Store, node string) (total int64) {
	for _, volumes := range s.volumes {
		for _, v := range volumes {
			if v.Store == store.Name && v.isOn(node) {
				total += v.Size
			}
		}
	}
	return total
}

func (s *Server) checkSpace(store *Store, node string, size int64) error {
	if store.behaviour().thick && store.Capacity > 0 && s.used(store, node)+size > store.Capacity {
		return fmt.Errorf("cannot create a volume on '%s': out of space", store.Name)
	}
	return nil
}

// holdStore takes the store's lock for as long as an allocation lasts.
func (s *Server) holdStore(store *Store, node string) error {
	timeout := fmt.Sprintf("can't lock file '/var/lock/pve-manager/pve-storage-%s' - got timeout", store.Name)
	if store.Shared {
		timeout = fmt.Sprintf("cfs-lock 'storage-%s' error: got lock request timeout", store.Name)
	}
	return s.withLock("store "+store.Name+" "+store.home(node), timeout, func() error {
		s.pause(s.options.AllocTime)
		return nil
	})
}

var storeReaders = []string{"Datastore.Audit", "Datastore.AllocateSpace"}

func (s *Server) describeStore(store *Store, node string) object {
	active := store.isEnabledOn(node) && !store.Offline
	var total, used int64
	if active {
		total = cmp.Or(store.Capacity, 1<<50)
		used = min(s.used(store, node), total)
	}
	return object{
		"type": store.Type, "content": strings.Join(store.Content, ","), "shared": bit(store.Shared),
		"enabled": bit(store.isEnabledOn(node)), "active": bit(active),
		"total": total, "used": used, "avail": total - used,
	}
}

var storeListParams = takes(each("enabled format", boolean),
	rules{"storage": storeID, "content": listOf(contentKind), "target": nodeName})

// listStores silently leaves out the stores that the caller may not see.
func (s *Server) listStores(c *call) (any, error) {
	node := c.vars["node"]
	names := sortedKeys(s.stores)
	if content, asked := c.Params["content"]; asked {
		names = slices.DeleteFunc(names, func(name string) bool {
			return !s.stores[name].isEnabledOn(node) || !slices.ContainsFunc(splitList(content), s.stores[name].takes)
		})
	}
	if only := c.Params["storage"]; only != "" {
		if !slices.Contains(names, only) {
			return nil, badParam("storage", "No such storage.")
		}
		names = []string{only}
	}
	target := cmp.Or(c.Params["target"], node)
	if target == localhost {
		target = node
	}
	rows := []object{}
	for _, name := range names {
		store := s.stores[name]
		reachesTarget := target == node || store.Shared && store.isEnabledOn(node) && store.isEnabledOn(target)
		if !reachesTarget || !s.holds(c, "/storage/"+name, storeReaders...) {
			continue
		}
		row := s.describeStore(store, node)
		row["storage"] = name
		if isTrue(c.Params["format"]) && store.isEnabledOn(node) {
			row["formats"] = object{"supported": store.formats(), "default": "raw"}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (s *Server) storeStatus(c *call) (any, error) {
	if err := s.need(c, "/storage/"+c.vars["store"], storeReaders...); err != nil {
		return nil, err
	}
	store := s.stores[c.vars["store"]]
	if store == nil {
		return nil, badParam("storage", "No such storage.")
	}
	return s.describeStore(store, c.vars["node"]), nil
}

// folder is where a node with the installer's defaults has a store that holds files.
func (st *Store) folder() string {
	if st.Name == "local" {
		return "/var/lib/vz"
	}
	return "/mnt/pve/" + st.Name
}

// readStore answers with the store's settings, from which a client learns where to put a snippet by ssh.
func (s *Server) readStore(c *call) (any, error) {
	store, err := s.findStore(c.vars["store"])
	if err := firstError(s.need(c, "/storage/"+c.vars["store"], "Datastore.Allocate"), err); err != nil {
		return nil, err
	}
	settings := object{"storage": store.Name, "type": store.Type, "content": strings.Join(store.Content, ",")}
	if store.holdsFiles() {
		settings["path"] = store.folder()
	}
	if store.Shared {
		settings["shared"] = 1
	}
	if len(store.Nodes) > 0 {
		settings["nodes"] = strings.Join(store.Nodes, ",")
	}
	return settings, nil
}
