package proxmox

import (
	"context"

	"fleet.vms/internal/proxmox/internal/api"
)

// Certificate is the one that a server shows.
type Certificate = api.Certificate

// Certificate asks the server at https://HOST:PORT for its certificate, and sends it no secret.
func (g *Gateway) Certificate(ctx context.Context, origin string) (Certificate, error) {
	return g.inner.Connector().Certificate(ctx, origin)
}
