package importer

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
)

// Result is what a discovery or an import returns, with its secrets masked. Its JSON names are public.
type Result struct {
	Changed bool    `json:"changed"` // a guest was imported, or would be in check mode
	Failed  bool    `json:"failed"`  // as a whole
	Msg     string  `json:"msg"`     // the errors as text if Failed, else what sums it up
	Guests  []Guest `json:"guests"`

	Errors   fault.List `json:"errors"` // unless Failed, those of single guests and servers
	Warnings []string   `json:"warnings"`
}

// Guest is one that the state did not hold.
type Guest struct {
	Name     string `json:"name"`
	VMID     int    `json:"vm_id"`
	Type     string `json:"type"` // vm or container
	Server   string `json:"server,omitempty"`
	Node     string `json:"node_name"`
	Running  bool   `json:"running"`
	Template bool   `json:"template"`

	Importable bool   `json:"importable"`
	Imported   bool   `json:"imported"`
	Failed     bool   `json:"failed"`           // it was to be imported, and can't be
	Reason     string `json:"reason,omitempty"` // why it can't be imported, or is skipped

	Host      string   `json:"host,omitempty"` // a template is none
	Address   string   `json:"address"`
	File      string   `json:"file,omitempty"`
	LeftAlone []string `json:"left_alone"` // what its block does not manage
}

func (j *job) result(err error) *Result {
	res := &Result{Guests: []Guest{}}
	common := j.NewResult()
	common.Errors = append(common.Errors, j.failures...)
	if err == nil {
		var done, failed int
		for _, c := range j.candidates {
			if c.chosen || len(j.names) == 0 {
				res.Guests = append(res.Guests, j.guest(c))
			}
			switch {
			case c.ready():
				done++
			case c.chosen && !j.discovers:
				failed++
				common.Errors = append(common.Errors, c.faults()...)
			}
		}
		res.Changed = done > 0 && !j.discovers
		common.Msg = j.summary(done, failed, len(res.Guests))
	}
	common = j.Finish(common, fault.All(err))
	res.Failed, res.Msg, res.Errors, res.Warnings = common.Failed, common.Msg, common.Errors, common.Warnings
	return res
}

func (j *job) guest(c *candidate) Guest {
	g := Guest{
		Name: c.Name, VMID: c.VMID, Type: "vm", Server: proxmox.ServerName(c.Provider), Node: c.Node,
		Running: c.Running, Template: c.Template, Importable: c.err == nil, Imported: j.imported && c.ready(),
		Failed: c.chosen && c.err != nil && !j.discovers, Host: c.host, Address: c.Addr.String(), LeftAlone: []string{},
	}
	if c.Container {
		g.Type = "container"
	}
	if c.Template {
		g.Host = ""
	}
	switch {
	case c.err != nil:
		f := fault.All(c.err)[0]
		g.Reason = j.Masker.Text(strings.Join(strings.Fields(f.Summary+". "+f.Detail+" "+f.Next), " "))
	case c.resumed && !j.imported:
		g.Reason = "Its import is not finished."
	case c.Template && len(j.names) == 0 && !c.resumed:
		g.Reason = "A template is imported only if it is named."
	}
	if c.ready() && j.Request.ConfigDir != "" {
		g.File = filepath.Join(j.Request.ProjectDir, c.file)
	}
	if c.ready() {
		for _, note := range c.description.LeftAlone {
			g.LeftAlone = append(g.LeftAlone, j.Masker.Text(note))
		}
	}
	return g
}

// faults returns why a guest was not imported, with its name.
func (c *candidate) faults() fault.List {
	var faults fault.List
	for _, f := range fault.All(c.err) {
		own := *f
		own.Detail = fmt.Sprintf("%s (VMID %d) was not imported. %s", cmp.Or(c.Name, c.host), c.VMID, f.Detail)
		own.VM, own.Address = c.host, ""
		faults = append(faults, &own)
	}
	return faults
}

func (j *job) summary(done, failed, listed int) string {
	var text string
	switch {
	case j.discovers && listed == 0:
		return "The token sees no guest that the state lacks."
	case j.discovers && j.Request.ConfigDir == "":
		return fmt.Sprintf("The state lacks %s, of which %d can be imported into a configuration on disk.",
			counted(listed, "guest"), done)
	case j.discovers:
		return fmt.Sprintf("The state lacks %s, of which %d can be imported.", counted(listed, "guest"), done)
	case done+failed == 0:
		text = "Nothing to import."
	case j.Request.Check:
		text = fmt.Sprintf("Would import %s.", counted(done, "guest"))
	default:
		text = fmt.Sprintf("Imported %s.", counted(done, "guest"))
	}
	if failed > 0 {
		text += fmt.Sprintf(" %d failed.", failed)
	}
	if skipped := listed - done - failed; skipped > 0 {
		text += fmt.Sprintf(" %d skipped.", skipped)
	}
	if len(j.held) > 0 {
		text += " The state has " + report.Few(j.held) + " already."
	}
	if j.imported {
		text += "\nCommit the new files: a run without them would plan to destroy these guests."
	}
	return text
}
