// Package ready says when a guest that was started is up: it reads the checks of vms_ready, and tries them on
// one guest until all answer. It knows no hypervisor, no plan and no state.
package ready

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
)

// Checks is all that must answer, in the order in which it is tried.
type Checks []check

// check is one entry of vms_ready.
type check interface {
	// shown is the check as a log may show it. The address may be "".
	shown(name, address string) string
	needsAddress() bool
	// try asks once, and returns nil if the answer is good.
	try(ctx context.Context, g Guest, name, address string) error
}

var (
	// nextEntry finds a comma that parts two entries. Any other may belong to a URL.
	nextEntry = regexp.MustCompile(`(?i)[,\n]\s*(agent\s*($|[,\n])|tcp:|https?://)`)
	// harmless matches an entry that can be quoted, since it has no room for a password.
	harmless = regexp.MustCompile(`^([A-Za-z]{1,8}:?\s?)?-?\d{0,6}$`)
)

// Parse reads the entries of vms_ready, each of which may be several with commas between.
func Parse(entries []string) (Checks, error) {
	var checks Checks
	var faults fault.List
	for i, entry := range separate(entries) {
		c, err := parse(entry)
		if err == nil {
			checks = append(checks, c)
			continue
		}
		which := fmt.Sprintf("Entry %d", i+1)
		if harmless.MatchString(entry) {
			which = strconv.Quote(entry)
		}
		faults.Add(fault.New(fault.Request, "Invalid vms_ready", "%s %w.", which, err).
			Then("Use agent, a port as in tcp:22, or a URL as in https://{address}:8443/health."))
	}
	return checks, faults.Err()
}

func separate(entries []string) []string {
	var all []string
	for _, rest := range entries {
		for at := nextEntry.FindStringIndex(rest); at != nil; at = nextEntry.FindStringIndex(rest) {
			all = append(all, strings.TrimSpace(rest[:at[0]]))
			rest = rest[at[0]+1:]
		}
		all = append(all, strings.TrimSpace(rest))
	}
	return slices.DeleteFunc(all, func(entry string) bool { return entry == "" })
}

func parse(entry string) (check, error) {
	kind, rest, _ := strings.Cut(entry, ":")
	switch kind = strings.ToLower(kind); {
	case strings.EqualFold(entry, "agent"):
		return agent{}, nil
	case kind == "tcp":
		number, err := portNumber(rest)
		return port(number), err
	case kind == "http" || kind == "https":
		return parsePage(kind, rest)
	}
	return nil, errors.New("is no kind of check")
}

func portNumber(text string) (int, error) {
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil || number == 0 {
		return 0, errors.New("needs a port from 1 to 65535")
	}
	return int(number), nil
}

// NeedAddress reports whether any check has to know where the guest is.
func (c Checks) NeedAddress() bool { return slices.ContainsFunc(c, check.needsAddress) }

// String lists the checks with no secret.
func (c Checks) String() string {
	var all []string
	for _, one := range c {
		all = append(all, one.shown(namePlace, ""))
	}
	return strings.Join(all, " and ")
}

// agent is the check that the guest's agent answers.
type agent struct{}

func (agent) shown(_, _ string) string { return "agent" }

func (agent) needsAddress() bool { return false }

func (agent) try(ctx context.Context, g Guest, _, _ string) error { return g.Agent(ctx) }

// port is the check that a TCP port takes a connection.
type port int

func (p port) shown(_, address string) string {
	if address == "" {
		return fmt.Sprintf("tcp:%d", p)
	}
	return fmt.Sprintf("tcp:%d at %s", p, address)
}

func (port) needsAddress() bool { return true }

func (p port) try(ctx context.Context, _ Guest, _, address string) error {
	ctx, cancel := within(ctx, longestDial)
	defer cancel()
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(address, strconv.Itoa(int(p))))
	if err == nil {
		_ = connection.Close() // It has answered.
	}
	return err
}
