package pvesim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"unicode/utf8"
)

// ReadLayout reads a Layout from a JSON file. An error names the place of the fault in it.
func ReadLayout(path string) (*Layout, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the layout: %w. Give the path of a JSON file", err)
	}
	layout, err := parseLayout(bytes.TrimPrefix(text, []byte("\ufeff")))
	if err != nil {
		return nil, fmt.Errorf("the layout %s is not valid:\n%w", path, err)
	}
	return layout, nil
}

func parseLayout(text []byte) (*Layout, error) {
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		return nil, errors.New(`the file is empty. Write at least {"nodes": {"pve1": {"bridges": ["vmbr0"]}}}`)
	case !utf8.Valid(text) || bytes.ContainsRune(text, 0):
		return nil, errors.New("the file is not in UTF-8. Save it as UTF-8")
	}
	layout := &Layout{}
	err := json.Unmarshal(text, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
		return nil, fmt.Errorf("line %d: %w. Correct the JSON there", line, err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := checkShape(decoder, reflect.TypeOf(*layout), ""); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, layout); err != nil {
		return nil, err
	}
	return layout, layout.check()
}

// UnmarshalJSON reads a bridge's name, or an object.
func (b *Bridge) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return json.Unmarshal(text, &b.Name)
	}
	type fields Bridge
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode((*fields)(b))
}

// checkShape reads one value and compares it with the type that it will fill. encoding/json
// would name no place for an unknown field, and would let a repeated or a null one pass.
func checkShape(decoder *json.Decoder, want reflect.Type, place string) error {
	token, err := decoder.Token()
	if err != nil {
		return err
	}
	found := describeToken(token)
	wanted := shapeNames[want.Kind()]
	if want == reflect.TypeFor[Bridge]() && found != wanted {
		if found == "a string" {
			return nil
		}
		wanted = "a name or an object"
	}
	switch {
	case found != wanted:
		return fmt.Errorf("%s: this is %s. Write %s", placeName(place), found, wanted)
	case token == json.Delim('['):
		for i := 0; decoder.More() && err == nil; i++ {
			err = checkShape(decoder, want.Elem(), fmt.Sprintf("%s[%d]", place, i))
		}
	case token == json.Delim('{'):
		err = checkFields(decoder, want, place)
	default:
		return nil
	}
	if err == nil {
		_, err = decoder.Token() // the closing bracket
	}
	return err
}

func checkFields(decoder *json.Decoder, want reflect.Type, place string) error {
	fields := map[string]reflect.Type{}
	if want.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(want) {
			fields[field.Tag.Get("json")] = field.Type
		}
	}
	seen := map[string]bool{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		name := fmt.Sprint(token)
		field := fields[name]
		switch {
		case seen[name]:
			return fmt.Errorf("%s: %q is there twice. Remove one", placeName(place), name)
		case want.Kind() == reflect.Map:
			field = want.Elem()
		case field == nil:
			return fmt.Errorf("%s: %q is not a field. Use one of %s",
				placeName(place), name, strings.Join(sortedKeys(fields), ", "))
		}
		seen[name] = true
		if err := checkShape(decoder, field, place+"."+name); err != nil {
			return err
		}
	}
	return nil
}

func placeName(place string) string {
	if place == "" {
		return "the top level"
	}
	return place[1:]
}

var shapeNames = map[reflect.Kind]string{
	reflect.Struct: "an object", reflect.Map: "an object", reflect.Slice: "a list", reflect.String: "a string",
	reflect.Bool: "true or false", reflect.Int: "a whole number", reflect.Int64: "a whole number",
}

func describeToken(token json.Token) string {
	switch value := token.(type) {
	case nil:
		return "null"
	case json.Delim:
		if value == '[' {
			return shapeNames[reflect.Slice]
		}
		return shapeNames[reflect.Map]
	case json.Number:
		if _, err := value.Int64(); err != nil {
			return value.String()
		}
		return shapeNames[reflect.Int]
	}
	return shapeNames[reflect.TypeOf(token).Kind()]
}
