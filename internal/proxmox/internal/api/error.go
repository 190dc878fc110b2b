package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Error is a call that failed.
type Error struct {
	Method, Path string
	Code         int               // the HTTP status; 0 if there was no answer
	Reason       string            // Proxmox's own words, or why there was no answer
	Fields       map[string]string // for a 400, what is wrong with each parameter
	cause        error
}

// Proxmox's proxy answers with these when it can't reach, or loses, the node that was asked for.
const (
	statusNoRoute = 595
	statusBroken  = 596
)

func (e *Error) Error() string {
	s := e.Method + " " + e.Path + ": "
	if e.Code != 0 {
		s += strconv.Itoa(e.Code) + " "
	}
	s += e.Reason
	for _, name := range slices.Sorted(maps.Keys(e.Fields)) {
		s += fmt.Sprintf(" (%s: %s)", name, strings.TrimSpace(e.Fields[name]))
	}
	return s
}

func (e *Error) Unwrap() error { return e.cause }

// refusal reads an answer that is not a success. The reason is in the status
// line; newer servers repeat it, whole, in the body.
func refusal(r *Request, answer *Answer) *Error {
	e := &Error{Method: r.Method, Path: r.Path, Code: answer.Code, Reason: answer.Reason}
	var details struct {
		Message string            `json:"message"`
		Errors  map[string]string `json:"errors"`
	}
	if json.Unmarshal(answer.Body, &details) == nil {
		e.Fields = details.Errors
		if message := strings.TrimSpace(details.Message); message != "" {
			e.Reason = message
		}
	}
	return e
}

// Code returns the HTTP status behind err, or 0 if there is none.
func Code(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return 0
}

func says(err error, phrases ...string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(e.Reason, p) })
}

// IsMissing reports whether Proxmox said that the thing asked for is not there.
// For a guest that means not on that node: only Free tells that it is gone.
func IsMissing(err error) bool {
	code := Code(err)
	return code == http.StatusNotFound || code == http.StatusInternalServerError && says(err, "does not exist",
		"no such resource")
}

// IsDeviceHeld reports whether a write failed because the running guest did not let go of a device.
func IsDeviceHeld(err error) bool {
	return Code(err) == http.StatusBadRequest && strings.Contains(err.Error(), "error on hot-unplugging")
}

// IsDenied reports whether the caller lacks a privilege.
func IsDenied(err error) bool { return Code(err) == http.StatusForbidden }

// IsUnreachable reports whether the server, or the node behind it, gave no
// answer. A write that fails in this way may still have happened.
func IsUnreachable(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && slices.Contains([]int{0, statusNoRoute, statusBroken,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, e.Code)
}

// IsPassing reports whether the same read could succeed a moment later.
func IsPassing(err error) bool {
	if _, ok := errors.AsType[*Untrusted](err); ok || errors.Is(err, context.Canceled) || errors.Is(err, ErrGivenUp) {
		return false
	}
	return IsUnreachable(err) || Code(err) == http.StatusTooManyRequests ||
		Code(err) == http.StatusInternalServerError && !IsMissing(err)
}
