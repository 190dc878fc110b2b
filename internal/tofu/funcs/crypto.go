package funcs

import (
	"crypto/md5" //nolint:gosec // The language has an md5 function.
	"crypto/rsa"
	"crypto/sha1" //nolint:gosec // The language has a sha1 function.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"strings"

	"github.com/google/uuid"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"golang.org/x/crypto/bcrypt"
	"golang.org/x/crypto/ssh"
)

// digest is a hash and the way that its sum is written.
type digest struct {
	hash  func() hash.Hash
	write func([]byte) string
}

// digests each give two functions: NAME of a string, and fileNAME of a file.
var digests = map[string]digest{
	"base64sha256": {sha256.New, toBase64},
	"base64sha512": {sha512.New, toBase64},
	"md5":          {md5.New, hex.EncodeToString},
	"sha1":         {sha1.New, hex.EncodeToString},
	"sha256":       {sha256.New, hex.EncodeToString},
	"sha512":       {sha512.New, hex.EncodeToString},
}

func (d digest) of(r io.Reader) (string, error) {
	h := d.hash()
	_, err := io.Copy(h, r)
	return d.write(h.Sum(nil)), err
}

func cryptoFunctions() table {
	t := table{
		"rsadecrypt": define(cty.String, texts("ciphertext", "privatekey"), rsaDecrypt),
		"uuidv5":     define(cty.String, texts("namespace", "name"), namedUUID),
	}
	for name, d := range digests {
		t[name] = transform("str", func(s string) (string, error) { return d.of(strings.NewReader(s)) })
	}
	return t
}

func bcryptHash() function.Function {
	return function.New(&function.Spec{
		Params:       texts("str"),
		VarParam:     new(param("cost", cty.Number)),
		Type:         function.StaticReturnType(cty.String),
		RefineResult: notNull,
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			cost := bcrypt.DefaultCost
			if len(args) > 2 {
				return cty.NilVal, function.NewArgErrorf(2, "there can be only one cost")
			}
			if len(args) == 2 {
				var err error
				if cost, err = whole[int](args, 1); err != nil {
					return cty.NilVal, err
				}
			}
			sum, err := bcrypt.GenerateFromPassword([]byte(args[0].AsString()), cost)
			return cty.StringVal(string(sum)), err
		},
	})
}

func rsaDecrypt(args []cty.Value) (cty.Value, error) {
	sealed, err := fromBase64(args[0].AsString())
	if err != nil {
		return cty.NilVal, function.NewArgError(0, err)
	}
	// The parser's own errors quote parts of the key.
	parsed, _ := ssh.ParseRawPrivateKey([]byte(args[1].AsString()))
	key, ok := parsed.(*rsa.PrivateKey)
	if !ok {
		return cty.NilVal, function.NewArgErrorf(1, "an RSA private key in PEM form, with no passphrase, is required")
	}
	text, err := rsa.DecryptPKCS1v15(nil, key, sealed) //nolint:staticcheck // The language prescribes this padding.
	if err != nil {
		return cty.NilVal, fmt.Errorf("the key does not open the ciphertext: %w", err)
	}
	return cty.StringVal(string(text)), nil
}

func namedUUID(args []cty.Value) (cty.Value, error) {
	known := map[string]uuid.UUID{
		"dns": uuid.NameSpaceDNS, "url": uuid.NameSpaceURL, "oid": uuid.NameSpaceOID, "x500": uuid.NameSpaceX500,
	}
	space, ok := known[args[0].AsString()]
	if !ok {
		var err error
		if space, err = uuid.Parse(args[0].AsString()); err != nil {
			return cty.NilVal, function.NewArgErrorf(0, "%q is none of dns, url, oid, x500 or a UUID",
				args[0].AsString())
		}
	}
	return cty.StringVal(uuid.NewSHA1(space, []byte(args[1].AsString())).String()), nil
}
