package throttle

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"time"
)

const lookupTimeout = 5 * time.Second

// Locate returns the addresses of this machine and of the state database, whose hosts are names
// or addresses. What can't be looked up is left out: a guard warns if that leaves no guest known.
func Locate(ctx context.Context, databaseHosts []string) (machine, database []netip.Addr) {
	own, _ := net.InterfaceAddrs()
	for _, a := range own {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			machine = append(machine, prefix.Addr())
		}
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	for _, host := range databaseHosts {
		if !strings.HasPrefix(host, "/") { // the folder of a Unix socket is on this machine
			found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
			database = append(database, found...)
		}
	}
	return machine, database
}
