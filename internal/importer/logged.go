package importer

import (
	"context"
	"fmt"

	"fleet.vms/internal/logbook"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
)

// logged calls do, which imports these guests, with an entry in the log around it.
func (j *job) logged(ctx context.Context, guests []*candidate, do func() error) error {
	e := j.NewLogEntry("import")
	for _, c := range guests {
		e.Changes = append(e.Changes, logbook.Change{
			VM: c.host, Address: c.Addr.String(), Action: "import", Impact: review.ImpactNone, Status: report.Planned,
			Notes: []string{fmt.Sprintf("VMID %d on %s, into %s", c.VMID, c.Node, c.file)},
		})
	}
	w := logbook.Begin(ctx, j.ledger, e)
	err := do()
	w.End(ctx, e.EndedBy(err, j.Masker))
	return err
}
