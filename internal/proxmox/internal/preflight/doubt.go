package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"fleet.vms/internal/review"
)

// Where it is not certain which unused volume a drive is to get, it gets none, and a blank one needs consent.

// doubtIfCopied asks for that consent if a volume that was detached by hand may be a stale copy, and reports that.
// Proxmox keeps the source of a moved disk as an unused one, unless it is told otherwise.
func (s *subject) doubtIfCopied(d newDrive, v spare, spares []spare) bool {
	i := slices.IndexFunc(spares, func(other spare) bool {
		return other.from == "" && other.shape.sizeGB >= v.shape.sizeGB
	})
	if i < 0 || !s.FormerDisks[s.formerIndex(v.id)].ByHand {
		return false
	}
	s.Doubts = append(s.Doubts, review.Doubt{
		Drive: d.key,
		Why: fmt.Sprintf("It had %s there, but that disk may have been moved to %s before it was detached.",
			v.id, spares[i].id),
		Way: fmt.Sprintf("To attach the right volume, run `%s` on node %s, and run again.",
			s.attachCommand(d.key, []string{v.id, spares[i].id}), s.before.Node),
	})
	return true
}

// doubtIfBorrowed asks for consent to a blank volume if another guest has the old one attached, and reports that.
func (s *subject) doubtIfBorrowed(ctx context.Context, d newDrive, v spare) bool {
	borrowers, err := s.server.Borrowers(ctx, s.before.VMID)
	other, taken := borrowers[v.id]
	if !s.answered("who else uses the unused disks", err) || !taken {
		return false
	}
	s.Doubts = append(s.Doubts, review.Doubt{
		Drive: d.key,
		Why:   fmt.Sprintf("It had %s there, which is attached to VMID %d now.", v.id, other.VMID),
		Way:   "To get that back, first detach it there: two guests that write to one volume ruin it.",
	})
	return true
}

// doubt asks for consent to a blank volume, if one of the spares may be what the drive had before.
func (s *subject) doubt(d newDrive, spares []spare) {
	if slices.Contains(s.Detaches, d.key) { // its volume makes way for a blank one, which has a consent of its own
		return
	}
	if i := slices.IndexFunc(spares, func(v spare) bool { return v.from == d.key }); i >= 0 {
		s.Doubts = append(s.Doubts, review.Doubt{
			Drive: d.key,
			Why:   fmt.Sprintf("It had %s there, which is unused now and is not as configured.", spares[i].id),
			Way: fmt.Sprintf("To attach that again, configure it as it is (%s), and change it in a later run.",
				spares[i].describe()),
		})
		return
	}
	var alike []string
	for _, v := range spares {
		if v.from == "" && v.resembles(d) {
			alike = append(alike, v.id)
		}
	}
	if len(alike) > 0 {
		s.Doubts = append(s.Doubts, review.Doubt{
			Drive: d.key,
			Why:   fmt.Sprintf("Nothing shows whether it had its unused %s there.", strings.Join(alike, " or ")),
			Way: fmt.Sprintf("To attach the old volume, run `%s` on node %s, and run again.",
				s.attachCommand(d.key, alike), s.before.Node),
		})
	}
}

// attachCommand returns the command that attaches one of these volumes with the options that its entry has.
// Proxmox would leave some of those pending, were they only written by the next run.
func (s *subject) attachCommand(key string, ids []string) string {
	line := "VOLUME"
	if len(ids) == 1 {
		line = ids[0]
	}
	return fmt.Sprintf("qm set %d --%s %s", s.before.VMID, key,
		strings.Join(slices.Insert(s.after.StartOptions(key), 0, line), ","))
}
