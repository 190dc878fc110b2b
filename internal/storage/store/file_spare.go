package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"

	"fleet.vms/internal/fault"
)

const (
	spareName   = ".writing"
	spareFormat = 1
	// sector is the unit in which a kill or a power cut leaves old and new content mixed.
	sector = 512
)

// spare is the whole new state, synced beside the file while that is overwritten.
type spare struct {
	Format int    `json:"format"`
	Size   int    `json:"size"`
	Old    []byte `json:"old_sectors"` // the CRC-32 of each sector of the old content, big-endian
	data   []byte
}

func (s *fileStore) saveSpare(old, data []byte) error {
	head := spare{Format: spareFormat, Size: len(data), Old: sectorSums(old)}
	text, err := json.Marshal(head)
	if err != nil {
		return err
	}
	if err := s.makeRecordsFolder(); err != nil {
		return err
	}
	return s.replace(spareName, append(line(text), data...))
}

// loadSpare returns nil unless a write is under way or was cut short.
func (s *fileStore) loadSpare() (*spare, error) {
	text, err := readFile(s.Describe(spareName))
	if err != nil || text == nil {
		return nil, err
	}
	c, err := parseSpare(text)
	if err != nil {
		return nil, fault.New(fault.State, "Unreadable copy of the state",
			"%s was left by a write that did not finish, and %w.", s.Describe(spareName), err).
			Then("If tofu can read the state, move that copy away. " +
				"If not, put what follows the copy's first line into the state file.")
	}
	return c, nil
}

func parseSpare(text []byte) (*spare, error) {
	var c spare
	head, data, _ := bytes.Cut(text, []byte("\n"))
	if json.Unmarshal(head, &c) != nil || c.Format != spareFormat || c.Size != len(data) {
		return nil, fmt.Errorf("it is not a whole copy in format %d", spareFormat)
	}
	c.data = data
	return &c, nil
}

// tore reports whether content is what this write left half done. The old state
// is not, nor the new one, nor one that another program has written since.
func (c *spare) tore(content []byte) bool {
	if !json.Valid(content) {
		return true
	}
	sums := sectorSums(content)
	if bytes.Equal(content, c.data) || bytes.Equal(sums, c.Old) {
		return false
	}
	// A mixture can still be valid JSON, as most of an envelope is one long string.
	fresh := sectorSums(padded(c.data, len(content)))
	for i := 0; i < len(sums); i += crc32.Size {
		sum := sums[i : i+crc32.Size]
		if !bytes.HasPrefix(fresh[i:], sum) && !bytes.HasPrefix(c.Old[min(i, len(c.Old)):], sum) {
			return false
		}
	}
	return true
}

func sectorSums(data []byte) []byte {
	sums := []byte{}
	for ; len(data) > 0; data = data[min(sector, len(data)):] {
		sums = binary.BigEndian.AppendUint32(sums, crc32.ChecksumIEEE(data[:min(sector, len(data))]))
	}
	return sums
}

func padded(data []byte, size int) []byte {
	return append(data[:len(data):len(data)], bytes.Repeat([]byte(" "), max(0, size-len(data)))...)
}
