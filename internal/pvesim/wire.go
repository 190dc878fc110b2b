package pvesim

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// Proxmox's proxy answers with these when it cannot reach a node, or loses it.
const (
	statusNoConnection = 595
	statusBroken       = 596
)

// refusal is an answer other than 200. Any other error is sent as a 500.
type refusal struct {
	status int
	reason string
	params map[string]string
}

func (r *refusal) Error() string { return r.reason }

// messageOf is how Proxmox quotes an error, in a task's status or in another error.
func messageOf(err error) string {
	r := refusalOf(err)
	if r.status == http.StatusInternalServerError {
		return err.Error()
	}
	words := []string{strconv.Itoa(r.status), r.reason}
	for _, name := range sortedKeys(r.params) {
		words = append(words, name+":", strings.TrimSpace(r.params[name]))
	}
	return strings.Join(words, " ")
}

// errDropped ends the connection with no answer.
var errDropped = errors.New("connection dropped")

func badParam(name, format string, args ...any) error {
	return badParams(map[string]string{name: fmt.Sprintf(format, args...)})
}

func refusalOf(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	return &refusal{status: http.StatusInternalServerError, reason: err.Error()}
}

func statusOf(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, errDropped):
		return 0
	}
	return refusalOf(err).status
}

// object is a JSON object in an answer.
type object = map[string]any

// encoded is data that is JSON already.
type encoded []byte

func encode(data any) encoded {
	if ready, ok := data.(encoded); ok {
		return ready
	}
	text, err := json.Marshal(data)
	if err != nil {
		panic(err) // answers hold only strings, numbers, lists and objects
	}
	return text
}

const contentType = "application/json;charset=UTF-8"

func sendData(w http.ResponseWriter, data encoded) {
	const open, end = `{"data":`, `}`
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(open)+len(data)+len(end)))
	for _, part := range [][]byte{[]byte(open), data, []byte(end)} {
		_, _ = w.Write(part)
	}
}

// sendError takes the connection over: Proxmox gives the reason in the status
// line, which net/http cannot write.
func sendError(w http.ResponseWriter, err error) {
	conn, out, hijackErr := http.NewResponseController(w).Hijack()
	if hijackErr != nil {
		return
	}
	defer conn.Close()
	if errors.Is(err, errDropped) {
		return
	}
	r := refusalOf(err)
	var body encoded
	switch r.status {
	case http.StatusUnauthorized, statusNoConnection, statusBroken:
	default:
		fields := object{"data": nil, "message": r.reason + "\n"}
		if r.params != nil {
			fields["errors"] = r.params
		}
		body = encode(fields)
	}
	line, _, _ := strings.Cut(r.reason, "\n")
	_, _ = fmt.Fprintf(out, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		r.status, line, contentType, len(body), body)
	_ = out.Flush()
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

func isTrue(value string) bool {
	switch strings.ToLower(value) {
	case "1", "on", "yes", "true":
		return true
	}
	return false
}

// number reads a value that was validated, or is absent and counts as 0.
func number(value string) int {
	n, _ := strconv.Atoi(value)
	return n
}

// splitList splits as Proxmox does: on commas, semicolons and spaces.
func splitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(",; \t\n", r) })
}

// firstError keeps one refusal of several checks, as Proxmox names only the first fault.
func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
