package report

import (
	"cmp"
	"strings"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

var causes = map[plan.Cause]string{
	plan.Vanished:     "it is in the state, but was not found",
	plan.Tainted:      "its create failed halfway",
	plan.Spared:       "destroy = false keeps it from being destroyed",
	plan.Superseded:   "it is replaced under destroy = false",
	plan.Triggered:    "replace_triggered_by asks for it",
	plan.Unconfigured: "it is no longer in the configuration",
	plan.Leftover:     "an earlier replacement left it behind",
	plan.Requested:    "the run asks for it",
}

// Reasons returns each reason as a phrase, and never nil.
func Reasons(reasons []review.Reason) []string {
	phrases := make([]string, len(reasons))
	for i, r := range reasons {
		phrases[i] = Reason(r)
	}
	return phrases
}

// Reason returns a reason as a phrase, such as `cores 4 -> 8`.
func Reason(r review.Reason) string {
	details := strings.Join(r.Details, ", ")
	aside := ""
	if details != "" {
		aside = " (" + details + ")"
	}
	switch r.Kind {
	case review.Changed:
		if r.Before == r.After {
			return r.Subject + " changed " + r.After
		}
		return r.Subject + " " + r.Before + " -> " + r.After
	case review.Setting:
		return r.Subject + " " + r.After
	case review.Added:
		return r.Subject + " added" + aside
	case review.Removed:
		return r.Subject + " removed" + aside
	case review.Detached:
		return r.Subject + " detached" + aside
	case review.Unconfigured:
		return r.Subject + " detached" + aside + ", as it is not in the configuration"
	case review.Displaced:
		return r.Subject + " detached" + aside + ", as " + r.After + " takes its place"
	case review.FirstAIO:
		return r.Subject + ".aio is written for the first time, as with any change of disks"
	case review.HalfUnplugged:
		return r.Subject + " is plugged in again, as the guest may have let it go"
	case review.Caused:
		return causes[r.Cause]
	case review.RecordOnly:
		return "only the state's record of it changes"
	case review.ReadLate:
		return "it is read during the apply"
	case review.Forgotten:
		return "it leaves the state, and lives on"
	case review.RestartOwed:
		return "restart owed for " + details
	case review.LeftAway:
		return "an earlier run left it down in its replace"
	case review.Renewed:
		return r.Subject + " new" + aside
	case review.RebuildBegun:
		return "an earlier run began its rebuild"
	case review.CarryBegun:
		return "gets " + details + ", which an earlier run began to carry over"
	case review.LeftDown:
		return "an earlier run left it down in its restart for " + details
	case review.RevertOpen:
		return "an earlier run began to put its old settings back, and this one only finishes that"
	}
	return r.Subject
}

// noteTexts has a sentence for each kind of note, with places for its subjects and its details.
var noteTexts = map[review.NoteKind]string{
	review.NoRule:         "no rule covers {subjects}",
	review.StaysPending:   "pending in Proxmox until its next restart: {subjects}; that restart is then owed",
	review.AlreadyPending: "going down also brings in what is pending in Proxmox already: {subjects}",
	review.RestartLeft:    "reboot_after_update is false, so restarting it for {subjects} is left to you",
	review.HardStop:       "its guest agent is off, so the provider cuts the power instead of shutting it down",
	review.OffForCopy:     "it stays off for as long as its disks take to copy",
	review.NewHostKeys:    "at its next start cloud-init sets it up again, and usually gives it new ssh host keys",
	review.Stopped:        "it is stopped, so nothing restarts",
	review.JoinsBootOrder: "{subjects} joins its boot order, pending in Proxmox until its next restart; " +
		"if the configuration sets boot_order, the next run restarts it to undo that",
	review.OptionsRewritten: "the disk grows at once, but its options are written again, " +
		"and may be pending in Proxmox until its next restart",
	review.OtherNetwork: "it lands on the other network at once: {subjects}",
	review.Replugged:    "its network device is unplugged and plugged in again for {subjects}",
	review.VolumeKept:   "Proxmox keeps the volume of {subjects} as an unused disk",
	review.VolumeMoved:  "the volume of {subjects} is attached again as {details}",
	review.ComesBackBlank: "{subjects} was detached in Proxmox, and gets a new, blank disk; " +
		"to keep the old one, attach it again first",
	review.Reattached:  "{subjects} gets its old volume back: {details}",
	review.StaysUnused: "new and blank: {subjects}; left unused: {details}",
	review.DetachedByHand: "{subjects} was detached in Proxmox; to keep its data, " +
		"attach {details} there again and plan anew",
	review.AlreadyAttached: "{subjects} is attached already ({details}), and keeps its volume",
	review.OptionLost:      "{subjects} loses its option {details}, which the provider does not know",
	review.NeverRestarted: "the provider never restarts a VM of this type, " +
		"so this may be pending in Proxmox until you do: {subjects}",
	review.NewMAC: "{subjects} has no mac_address, so this update gives it a new one; " +
		"set the present one to keep it",
	review.Unmanaged:    "{subjects} only leaves the configuration, and stays on the VM unless delete names it",
	review.CouldMigrate: "with migrate = true, a change of node_name moves it instead of replacing it",
	review.HalfMade:     "an earlier run began to make it, and that guest is finished",
	review.StoppedByHA:  "HA shuts down {subjects}, and keeps it off",
	review.StartedByHA:  "HA starts {subjects}, and keeps it running",
	review.TakenBack:    "this takes back what is pending, so the restart that is owed for it lapses: {subjects}",
	review.CheckedLate:  "Proxmox is asked about it only during the apply, once its provider's settings are known",
}

// Notes returns all else that there is to know of an item: its notes, the volumes that it loses, and when it restarts.
func Notes(it *review.Item) []string {
	var lines []string
	for _, n := range it.Notes {
		fill := strings.NewReplacer(
			"{subjects}", strings.Join(n.Subjects, ", "), "{details}", strings.Join(n.Details, ", "))
		lines = append(lines, fill.Replace(noteTexts[n.Kind]))
	}
	for _, c := range it.Commands {
		lines = append(lines, "runs on this machine, "+moment(c)+": "+firstLine(c.Text))
	}
	for _, v := range it.Erases {
		lines = append(lines, "erases "+Volume(v))
	}
	for _, v := range it.Keeps {
		lines = append(lines, "keeps "+Volume(v))
	}
	switch {
	case it.NeedsOff: // a guard refuses to put its restart off
	case it.Restart == review.Deferred:
		lines = append(lines, "vms_restart is defer, so it stays up and the restart is owed")
	case it.Restart == review.AfterUnlock:
		lines = append(lines, "goes last, since it "+Home(it.Home))
	case it.Restart == review.AfterPlay:
		lines = append(lines, "its restart waits for the end of the play's last batch, since it "+Home(it.Home))
	}
	return lines
}

// briefNotes is Notes without the names of volumes, which differ from guest to guest.
func briefNotes(it *review.Item) []string {
	bare := *it
	bare.Erases, bare.Keeps = nil, nil
	lines := Notes(&bare)
	add := func(verb string, volumes []review.Volume) {
		var drives []string
		for _, v := range volumes {
			drives = append(drives, strings.TrimSpace(cmp.Or(v.Drive, "unattached")+" "+v.Size))
		}
		if len(drives) > 0 {
			lines = append(lines, verb+" "+strings.Join(drives, ", "))
		}
	}
	add("erases", it.Erases)
	add("keeps", it.Keeps)
	return lines
}

// Volume names a volume with its place, as in `local-zfs:vm-100-disk-0 (scsi0, 20G)`.
func Volume(v review.Volume) string {
	where := cmp.Or(v.Drive, "not attached to it, but named for its VMID")
	if v.Size != "" {
		where += ", " + v.Size
	}
	return v.ID + " (" + where + ")"
}

func moment(c plan.Command) string {
	if c.OnDestroy {
		return "before its destroy"
	}
	return "after its create"
}

// firstLine returns as much of a command as a table has room for. It is cut at a line's end, where no secret is.
func firstLine(command string) string {
	line, rest, _ := strings.Cut(strings.TrimSpace(command), "\n")
	if rest != "" {
		return strings.TrimSpace(line) + " ... (see --diff)"
	}
	return line
}

// NotInForce returns the note of a change that has left these things waiting for a restart.
func NotInForce(left []string) string {
	return "not in force until it restarts: " + strings.Join(left, ", ")
}

// Home says what of the run lives on a guest, to follow the guest's name.
func Home(h review.Home) string {
	switch h.Kind {
	case review.HoldsMachine:
		return "has this machine's address " + h.Address.String()
	case review.HoldsDatabase:
		return "has the state database's address " + h.Address.String()
	}
	return "is named in vms_last"
}
