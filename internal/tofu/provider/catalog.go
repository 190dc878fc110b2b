package provider

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	wire "github.com/opentofu/provider-client/tofuprovider/grpc/tfplugin6"
	"github.com/zclconf/go-cty/cty"
	"google.golang.org/protobuf/proto"

	"fleet.vms/internal/home"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/schema"
)

// catalog is all that a provider says of itself. The exported fields are what
// is cached: each schema stays in its wire form until a run asks for it.
type catalog struct {
	Config                     []byte
	Resources, Data, Ephemeral map[string][]byte
	Functions                  []byte

	HasMeta, PlansDestroy, SchemaOptional, Moves bool

	schema *schema.Provider
}

// newCatalog checks every schema in reply, so that none can fail when it is decoded later.
func newCatalog(reply *wire.GetProviderSchema_Response) (*catalog, error) {
	can := reply.GetServerCapabilities()
	c := &catalog{
		HasMeta:      reply.GetProviderMeta().GetBlock() != nil,
		PlansDestroy: can.GetPlanDestroy(), SchemaOptional: can.GetGetProviderSchemaOptional(),
		Moves: can.GetMoveResourceState(),
	}
	var err error
	if c.Config, err = proto.Marshal(reply.GetProvider()); err != nil {
		return nil, err
	}
	if c.Resources, err = packSchemas(reply.GetResourceSchemas()); err != nil {
		return nil, err
	}
	if c.Data, err = packSchemas(reply.GetDataSourceSchemas()); err != nil {
		return nil, err
	}
	if c.Ephemeral, err = packSchemas(reply.GetEphemeralResourceSchemas()); err != nil {
		return nil, err
	}
	if c.Functions, err = proto.Marshal(&wire.GetFunctions_Response{Functions: reply.GetFunctions()}); err != nil {
		return nil, err
	}
	if err := c.open(); err != nil {
		return nil, err
	}
	return c, nil
}

func packSchemas(schemas map[string]*wire.Schema) (map[string][]byte, error) {
	packed := map[string][]byte{}
	for typ, s := range schemas {
		_, err := convertBlock(s.GetBlock())
		if err == nil {
			packed[typ], err = proto.Marshal(s)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", typ, err)
		}
	}
	return packed, nil
}

func unpackSchema(packed []byte) (*schema.Resource, error) {
	var s wire.Schema
	if err := proto.Unmarshal(packed, &s); err != nil {
		return nil, err
	}
	block, err := convertBlock(s.GetBlock())
	if err != nil {
		return nil, err
	}
	return &schema.Resource{Version: s.GetVersion(), Block: block}, nil
}

func (c *catalog) open() error {
	config, err := unpackSchema(c.Config)
	if err != nil {
		return err
	}
	// The older SDK calls a setting required unless its environment variable was
	// set when it was asked, which a cache cannot know. Configure finds what is missing.
	for _, a := range config.Block.Attributes {
		a.Optional, a.Required = a.Optional || a.Required, false
	}
	c.schema = schema.NewProvider(config.Block)
	var functions wire.GetFunctions_Response
	if err := proto.Unmarshal(c.Functions, &functions); err != nil {
		return err
	}
	if c.schema.Functions, err = convertFunctions(functions.GetFunctions()); err != nil {
		return err
	}
	for mode, types := range map[addr.Mode]map[string][]byte{
		addr.Managed: c.Resources, addr.Data: c.Data, addr.Ephemeral: c.Ephemeral,
	} {
		for typ, packed := range types {
			c.schema.Define(mode, typ, func() *schema.Resource {
				r, _ := unpackSchema(packed) // newCatalog has checked it.
				return r
			})
		}
	}
	return nil
}

// meta returns the provider_meta of every call: null if the provider has such a block, else absent.
func (c *catalog) meta() *wire.DynamicValue {
	if !c.HasMeta {
		return nil
	}
	null, _ := encode(cty.NullVal(cty.EmptyObject), cty.EmptyObject) // A null always encodes.
	return null
}

// cachePath returns where the catalog of a package is kept, or "" for nowhere.
// The folder's name holds the version of the format: a CRC-32, then a gob.
func cachePath(hash string) string {
	path, err := home.Cache("schemas-2", fmt.Sprintf("%x", sha256.Sum256([]byte(hash))))
	if err != nil || hash == "" {
		return ""
	}
	return path
}

// readCatalog returns nil if the file is missing or damaged.
func readCatalog(path string) *catalog {
	data, err := os.ReadFile(path)
	if err != nil || len(data) < crc32.Size || binary.BigEndian.Uint32(data) != crc32.ChecksumIEEE(data[crc32.Size:]) {
		return nil
	}
	var c catalog
	if gob.NewDecoder(bytes.NewReader(data[crc32.Size:])).Decode(&c) != nil || c.open() != nil {
		return nil
	}
	return &c
}

// write gives up silently, since the only cost is that the next run asks again.
func (c *catalog) write(path string) {
	var body bytes.Buffer
	if path == "" || gob.NewEncoder(&body).Encode(c) != nil || os.MkdirAll(filepath.Dir(path), 0o700) != nil {
		return
	}
	data := append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(body.Bytes())), body.Bytes()...)
	_ = renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
