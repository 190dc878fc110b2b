package state

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

type stepJSON struct {
	Type  string          `json:"type"`
	Value json.RawMessage `json:"value"`
}

// encodePaths returns the distinct paths in a fixed order, and never nil.
func encodePaths(paths []cty.Path) ([]json.RawMessage, error) {
	texts := make([]string, len(paths))
	for i, path := range paths {
		text, err := encodePath(path)
		if err != nil {
			return nil, fmt.Errorf("a sensitive path: %w", err)
		}
		texts[i] = string(text)
	}
	out := []json.RawMessage{}
	for _, text := range asSet(texts) {
		out = append(out, json.RawMessage(text))
	}
	return out, nil
}

func encodePath(path cty.Path) ([]byte, error) {
	steps := make([]stepJSON, len(path))
	for i, step := range path {
		switch step := step.(type) {
		case cty.GetAttrStep:
			steps[i] = stepJSON{"get_attr", appendString(nil, step.Name)}
		case cty.IndexStep:
			key, err := ctyjson.Marshal(step.Key, cty.DynamicPseudoType)
			if err != nil {
				return nil, err
			}
			steps[i] = stepJSON{"index", key}
		}
	}
	return json.Marshal(steps)
}

// pathSet returns the paths in a form that can be compared.
func pathSet(paths []cty.Path) []string {
	texts := make([]string, len(paths))
	for i, path := range paths {
		text, _ := encodePath(path) // Encode refuses an object with such a path.
		texts[i] = string(text)
	}
	return asSet(texts)
}

func decodePaths(text []byte) ([]cty.Path, error) {
	var in [][]stepJSON
	if err := json.Unmarshal(text, &in); err != nil {
		return nil, err
	}
	var paths []cty.Path
	for _, steps := range in {
		path := make(cty.Path, len(steps))
		for i, step := range steps {
			var err error
			if path[i], err = step.decode(); err != nil {
				return nil, err
			}
		}
		paths = append(paths, path)
	}
	return paths, nil
}

func (s stepJSON) decode() (cty.PathStep, error) {
	switch s.Type {
	case "get_attr":
		var name string
		err := json.Unmarshal(s.Value, &name)
		return cty.GetAttrStep{Name: name}, err
	case "index":
		key, err := decodeValue(s.Value, nil)
		return cty.IndexStep{Key: key}, err
	}
	return nil, errors.New("a step is neither get_attr nor index")
}

// decodeValue reads a value of the given JSON type or, with none, one that carries its own.
// Its error never quotes the value, which may be a secret.
func decodeValue(value, typ []byte) (v cty.Value, err error) {
	invalid := errors.New("the value does not fit its type")
	defer func() {
		// cty panics on some malformed types, and on lists whose elements differ in type.
		if recover() != nil {
			v, err = cty.NilVal, invalid
		}
	}()
	ty := cty.DynamicPseudoType
	if typ != nil {
		if ty, err = ctyjson.UnmarshalType(typ); err != nil {
			return cty.NilVal, errors.New("its type is not valid")
		}
	}
	if v, err = ctyjson.Unmarshal(value, ty); err != nil {
		return cty.NilVal, invalid
	}
	return v, nil
}
