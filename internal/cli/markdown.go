package cli

import (
	"context"
	"slices"
	"strings"

	"fleet.vms/internal/fleet"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
)

// consentRounds bounds the plans for one comment. One consent seldom brings the need for another to light.
const consentRounds = 3

// commentOn returns the comment on a plan. A digest covers the consents, so that of a plan which lacks some is of no
// use. The reviewer gets the plan that has them, which also shows whatever else would then stop it.
func (a *app) commentOn(ctx context.Context, req request.Request, result *report.Result) report.Comment {
	given, _ := fleet.ParseConsent(req.Allow) // the result tells of one that is invalid
	c := report.Comment{Result: result, Given: given.List()}
	for range consentRounds {
		missing := c.Result.MissingConsents
		if len(missing) == 0 {
			break
		}
		c.Missing = append(c.Missing, missing...)
		req.Allow = slices.Concat(req.Allow, missing)
		a.progress("Planning again, for the digest with the consents " + report.Few(missing) + ".")
		again := a.Run(ctx, req, a.progress)
		if again.Digest == "" { // It broke off, and the changes are still worth reading.
			broken := *c.Result
			broken.Errors = slices.Concat(broken.Errors, again.Errors)
			c.Result = &broken
			break
		}
		if !again.Failed {
			c.Reasons = result.Errors
		}
		c.Result = again
	}
	return c
}

// printComment prints a plan's comment on stdout: by itself, or as a member of its JSON.
func (a *app) printComment(ctx context.Context, req request.Request, result *report.Result) error {
	a.warn(result.Warnings...)
	if len(result.Errors) > 0 {
		a.printErrors(report.Errors(result.Errors))
	}
	text := a.commentOn(ctx, req, result).Markdown()
	if a.json {
		return a.printJSON(struct {
			*report.Result
			Markdown string `json:"markdown"`
		}{result, text})
	}
	a.say(strings.TrimRight(text, "\n"))
	return nil
}
