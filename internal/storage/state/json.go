package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// A large state is mostly attributes, which a run reads for its targets alone.
// So the text is checked once, by compact, and then only cut into pieces:
// encoding/json would check and copy it again at each level.

// member is one name and value of a JSON object.
type member struct {
	name  string
	value []byte
}

// compact checks text and returns it without spacing. Its error gives an
// offset and quotes nothing, since a state holds secrets.
func compact(text []byte) ([]byte, error) {
	var out bytes.Buffer
	if json.Compact(&out, text) == nil {
		return out.Bytes(), nil
	}
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(text, &struct{}{}), &syntax) {
		return nil, fmt.Errorf("it stops being JSON at byte %d of %d", syntax.Offset, len(text))
	}
	return nil, errors.New("it is not JSON")
}

// split cuts a compact, valid array or object at its own commas and colons.
func split(text []byte) [][]byte {
	var parts [][]byte
	depth, start := 0, 1
	for i := 1; i < len(text)-1; i++ {
		switch text[i] {
		case '"':
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case ',', ':':
			if depth == 0 {
				parts, start = append(parts, text[start:i:i]), i+1
			}
		}
	}
	if end := len(text) - 1; start < end {
		parts = append(parts, text[start:end:end])
	}
	return parts
}

func isNull(text []byte) bool { return len(text) == 0 || string(text) == "null" }

// elements returns the elements of a compact array. Null has none.
func elements(text []byte) ([][]byte, error) {
	if isNull(text) {
		return nil, nil
	}
	if text[0] != '[' {
		return nil, errors.New("it is not a list")
	}
	return split(text), nil
}

// members returns the members of a compact object, in order. Null has none.
func members(text []byte) ([]member, error) {
	if isNull(text) {
		return nil, nil
	}
	if text[0] != '{' {
		return nil, errors.New("it is not an object")
	}
	parts := split(text)
	list := make([]member, len(parts)/2)
	for i := range list {
		list[i].value = parts[2*i+1]
		if err := decodeString(parts[2*i], &list[i].name); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// eachMember offers each member of an object to take, and returns those that it did not know.
func eachMember(text []byte, take func(member) (known bool, err error)) ([]member, error) {
	list, err := members(text)
	if err != nil {
		return nil, err
	}
	var extra []member
	for _, m := range list {
		known, err := take(m)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.name, err)
		}
		if !known {
			extra = append(extra, m)
		}
	}
	return extra, nil
}

func decodeString(text []byte, into *string) error {
	if text[0] == '"' && bytes.IndexByte(text, '\\') < 0 && utf8.Valid(text) {
		*into = string(text[1 : len(text)-1])
		return nil
	}
	return json.Unmarshal(text, into)
}

func appendString(out []byte, s string) []byte {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(append(append(out, '"'), s...), '"')
	}
	text, _ := json.Marshal(s) // A string always encodes.
	return append(out, text...)
}

// appendMembers appends each member after a comma.
func appendMembers(out []byte, list []member) []byte {
	for _, m := range list {
		out = append(append(appendString(append(out, ','), m.name), ':'), m.value...)
	}
	return out
}

func sameJSON(a, b []byte) bool { return bytes.Equal(a, b) || bytes.Equal(canonical(a), canonical(b)) }

// canonical returns JSON with one spacing, key order and escaping. Anything else is returned as it is.
func canonical(text []byte) []byte {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return text
	}
	out, _ := json.Marshal(value) // What was just decoded always encodes.
	return out
}
