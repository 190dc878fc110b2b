package funcs

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
)

func encodingFunctions() table {
	return table{
		"base64decode":     transform("str", decodeText),
		"base64encode":     transformAlways("str", func(s string) string { return toBase64([]byte(s)) }),
		"base64gunzip":     transform("str", gunzip),
		"base64gzip":       transform("str", gzipped),
		"textdecodebase64": define(cty.String, texts("source", "encoding"), decodeFrom),
		"textencodebase64": define(cty.String, texts("string", "encoding"), encodeAs),
		"urldecode":        transform("str", url.QueryUnescape),
		"urlencode":        transformAlways("str", url.QueryEscape),
	}
}

func toBase64(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

func fromBase64(s string) ([]byte, error) { return base64.StdEncoding.DecodeString(s) }

func decodeText(s string) (string, error) {
	data, err := fromBase64(s)
	if err == nil && !utf8.Valid(data) {
		err = errors.New("the decoded bytes are not UTF-8 text")
	}
	return string(data), err
}

func gzipped(s string) (string, error) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, s)
	// The flush adds an empty block. OpenTofu's result has it, and other bytes would plan a change.
	err = errors.Join(err, w.Flush(), w.Close())
	return toBase64(packed.Bytes()), err
}

func gunzip(s string) (string, error) {
	packed, err := fromBase64(s)
	if err != nil {
		return "", err
	}
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return "", fmt.Errorf("the decoded bytes are not gzip data: %w", err)
	}
	return readAll(r)
}

func charset(name cty.Value) (encoding.Encoding, error) {
	e, err := ianaindex.IANA.Encoding(name.AsString())
	if err != nil || e == nil {
		return nil, function.NewArgErrorf(1, "%q is not the IANA name of a supported encoding", name.AsString())
	}
	return e, nil
}

func encodeAs(args []cty.Value) (cty.Value, error) {
	e, err := charset(args[1])
	if err != nil {
		return cty.NilVal, err
	}
	data, err := e.NewEncoder().Bytes([]byte(args[0].AsString()))
	if err != nil {
		return cty.NilVal, function.NewArgErrorf(0, "it has characters that %s lacks", args[1].AsString())
	}
	return cty.StringVal(toBase64(data)), nil
}

func decodeFrom(args []cty.Value) (cty.Value, error) {
	e, err := charset(args[1])
	if err != nil {
		return cty.NilVal, err
	}
	data, err := fromBase64(args[0].AsString())
	if err != nil {
		return cty.NilVal, function.NewArgError(0, err)
	}
	// Decoders report bad input by writing the replacement character.
	text, err := e.NewDecoder().Bytes(data)
	if err != nil || bytes.Contains(text, []byte(string(utf8.RuneError))) {
		return cty.NilVal, function.NewArgErrorf(0, "the decoded bytes are not %s text", args[1].AsString())
	}
	return cty.StringVal(string(text)), nil
}
