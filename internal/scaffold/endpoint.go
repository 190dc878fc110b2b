package scaffold

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
)

const proxmoxPort = "8006"

var (
	hostName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)
	apiPath  = regexp.MustCompile(`^/*(api2(/.*)?)?$`)
)

// endpoint is where a server listens.
type endpoint struct {
	host, port  string
	portGuessed bool
}

func (e endpoint) origin() string { return "https://" + net.JoinHostPort(e.host, e.port) }
func (e endpoint) String() string { return e.origin() + "/" }

// parseEndpoint takes a server's address as people type or paste it.
func parseEndpoint(text string) (endpoint, error) {
	invalid := func(format string, args ...any) (endpoint, error) {
		return endpoint{}, fault.New(fault.Request, "Invalid endpoint", format, args...).
			Then("Give --endpoint the server's name or address, such as pve.example.com or https://192.0.2.2:8006/.")
	}
	text = strings.TrimSpace(text)
	address, _, fromBrowser := strings.Cut(strings.ToLower(text), "#")
	if strings.Contains(address, "@") {
		return invalid("It holds a login.") // not quoted, since it may hold a secret too
	}
	if ip, err := netip.ParseAddr(address); err == nil && ip.Is6() {
		address = "[" + address + "]"
	}
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || !isHost(u.Hostname()):
		return invalid("%q is not a host, or a host and a port.", text)
	case u.Scheme != "https":
		return invalid("%q is not https, which is all that Proxmox speaks.", text)
	case !apiPath.MatchString(u.Path):
		return invalid("%q has the path %q, but the provider reaches Proxmox only at the top of a host.", text, u.Path)
	case u.Port() == "" && fromBrowser: // A browser leaves out no other port.
		return endpoint{host: u.Hostname(), port: "443"}, nil
	case u.Port() == "":
		return endpoint{host: u.Hostname(), port: proxmoxPort, portGuessed: true}, nil
	}
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	if err != nil || port == 0 {
		return invalid("The port of %q is not from 1 to 65535.", text)
	}
	return endpoint{host: u.Hostname(), port: strconv.FormatUint(port, 10)}, nil
}

// isHost lets no character through that Ansible's templates, which read fleet-vms.yml, could take for their own.
func isHost(text string) bool {
	ip, err := netip.ParseAddr(text)
	return err == nil && ip.Zone() == "" || hostName.MatchString(text)
}

func (s *setup) chooseEndpoint(ctx context.Context) error {
	inherited := s.getenv("PROXMOX_VE_ENDPOINT")
	take := func(text string) (err error) {
		s.endpoint, err = parseEndpoint(cmp.Or(text, inherited))
		return err
	}
	switch {
	case s.Endpoint != "" || s.Asker == nil && inherited != "":
		return take(s.Endpoint)
	case s.Asker == nil:
		return fault.New(fault.Request, "No endpoint", "Nothing is asked with --no-input, or without a terminal.").
			Then("Name the server, as in --endpoint pve.example.com.")
	}
	prompt := "Proxmox server, such as pve.example.com: "
	if offered, err := parseEndpoint(inherited); err == nil {
		prompt = "Proxmox server [" + offered.String() + "]: "
	}
	return s.askUntil(ctx, prompt, false, take)
}

func (s *setup) unreachable(err error) error {
	next := "Check the endpoint, the network and that Proxmox is up."
	if s.endpoint.portGuessed {
		next += " If it is behind a proxy, give the port too, as in " + net.JoinHostPort(s.endpoint.host, "443") + "."
	}
	return fault.New(fault.Remote, "Can't reach Proxmox", "The request failed: %w.", err).Then("%s", next)
}
